import pytest

from rtgp import Experiment
from rtgp_cli import main

CONFIG = """\
[common]
parnames = [contrast, size, side, ear]  # in this order
stimuli_per_trial = 1
outcome_types = [binary]
strategy_names = [opening, search]
target = 0.8
largest = 9
extensions = [missing.py]

[metadata]
experiment_name = gratings

[contrast]
par_type = continuous
lower_bound = .005
upper_bound = 0.5
log_scale = True

[size]
par_type = integer
lower_bound = 1
upper_bound = ${largest}

[side]
par_type = binary

[ear]
par_type = fixed
value = left

[opening]
generator = SobolGenerator
min_asks = 12

[search]
generator = OptimizeAcqfGenerator
model = MonotonicProjectionGP
min_total_tells = 50
refit_every = 5

[OptimizeAcqfGenerator]
acqf = EAVC

[MonotonicProjectionGP]
monotonic_dims = [0]
"""
OLD_CONFIG = """\
[common]
parnames = [x, y]
lb = [-1, 0]
ub = [1, 1e2]
outcome_type = pairwise_probit
strategy_names = [opening, search]

[x]
par_type = continuous
lower_bound = 5
upper_bound = 6

[opening]
generator = PairwiseSobolGenerator
n_trials = 5

[search]
generator = PairwiseOptimizeAcqfGenerator
acqf = qLogNoisyExpectedImprovement
n_trials = 20
"""


@pytest.fixture
def convert(tmp_path, capsys):
    def convert(text, *options, status=0):
        (tmp_path / "config.ini").write_text(text)
        output_path = tmp_path / "study.toml"
        with pytest.raises(SystemExit) as exit_info:
            main(["init", str(output_path), "--from", str(tmp_path / "config.ini"), *options])
        notes = capsys.readouterr().err
        assert (exit_info.value.code, output_path.exists()) == (status, not status), notes
        return None if status else Experiment.from_file(output_path), notes

    return convert


def test_a_threshold_configuration_is_converted_and_the_rest_is_listed(convert):
    experiment, notes = convert(CONFIG)
    assert experiment.model_dump(exclude_defaults=True) == {
        "name": "gratings",
        "task": "yes_no",
        "parameters": {
            "contrast": {"low": 0.005, "high": 0.5, "scale": "log"},
            "size": {"low": 1, "high": 9, "integer": True},
            "side": {"low": 0, "high": 1, "integer": True},
            "ear": {"fixed": "left"},
        },
        "goal": {"kind": "threshold", "probability": 0.8, "intensity": "contrast"},
        "schedule": {"initial_trials": 12},
        "stop": {"max_trials": 50},
    }
    for expected in ("[search]: refit_every", "extensions, which were not run", "log10(x + 1)"):
        assert expected in notes


def test_old_spellings_and_incomplete_sections(convert):
    experiment, notes = convert(OLD_CONFIG)
    assert (experiment.task, experiment.goal_kind) == ("pair", "optimum")
    assert [(each.low, each.high) for each in experiment.parameters.values()] == [(-1, 1), (0, 100)]
    assert (experiment.schedule.initial_trials, experiment.stop.max_trials) == (5, 25)
    assert "[x]: par_type, lower_bound, upper_bound" in notes


MANUAL = "generator = ManualGenerator\n[ManualGenerator]\npoints = "
FLOOR = "[EAVC]\nobjective = FloorProbitObjective\n[FloorProbitObjective]\nfloor = 0.25\n"
OLDEST = "[common]\nparnames = x\nlb = [0]\nub = [1]\n[experiment]\nacqf = MonotonicMCLSE\n"
OLDEST += "[SobolStrategy]\nn_trials = 4\n[ModelWrapperStrategy]\nn_trials = 6\n"


@pytest.mark.parametrize(
    ("text", "section", "expected", "note"),
    [
        (CONFIG.replace("min_total_tells", "min_asks"), "stop.max_trials", 62, ""),
        (CONFIG.replace("refit_every", "max_asks"), "stop.max_trials", 17, ""),
        (CONFIG.replace("refit_every = 5", "run_indefinitely = on"), "stop.max_trials", 50_000, "indefinitely"),
        (CONFIG.replace("= 12", "= ten"), "schedule.initial_trials", 0, "'ten' is not a number"),
        (CONFIG.replace("EAVC", "MCLevelSetEstimation"), "goal.probability", 0.75, "[common]: target"),
        (CONFIG.replace("EAVC", "alias") + "[alias]\nclass = MCPosteriorVariance", "goal.kind", "explore", ""),
        (CONFIG.replace("EAVC", "Custom"), "goal.kind", "threshold", "Not carried over: acqf 'Custom'"),
        (CONFIG + FLOOR, "chance", 0.25, ""),
        (CONFIG.replace("= .005", "= 0"), "parameters.contrast.scale", "linear", "Not carried over: [contrast]"),
        (
            CONFIG.replace("[binary]", "[ordinal]") + "[OrdinalLikelihood]\nn_levels = 5",
            "rating_levels",
            5,
            "the rating 1",
        ),
        (CONFIG.replace("[binary]", "[continuous]"), "task", "continuous", "goal.level"),
        (CONFIG.replace("[binary]", "[continuous, binary]"), "task", "yes_no", "Not carried over: outcome_types"),
        (OLDEST, "stop.max_trials", 10, ""),
        (
            OLD_CONFIG.replace("generator = PairwiseSobolGenerator", MANUAL + "[[[0, 1], [20, 30]]]"),
            "schedule.opening",
            [{"a": {"x": 0, "y": 20}, "b": {"x": 1, "y": 30}}],
            "not shuffled",
        ),
        (
            CONFIG.replace("generator = SobolGenerator", MANUAL + "[[0.1, 2, 1]]"),
            "schedule.opening",
            [{"contrast": 0.1, "size": 2, "side": 1}],
            "",
        ),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_settings(convert, text, section, expected, note):
    experiment, notes = convert(text)
    value = experiment.model_dump()
    for key in section.split("."):
        value = value[key]
    assert value == expected
    assert note in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "no section headers"),
        (CONFIG + "[side]\n", "section 'side' already exists"),
        (CONFIG.replace("${largest}", "${other}"), "[size] upper_bound"),
        (CONFIG.replace("lower_bound = 1\n", ""), "[size] needs par_type"),
        (CONFIG.replace("= .005", "= 5"), "parameters.contrast.low"),
        (CONFIG.replace("[search]", "[other]"), "no such section"),
        (OLD_CONFIG.replace("1e2", "many"), "ub must be a list of numbers"),
    ],
    ids=lambda value: value[-20:],
)
def test_an_invalid_configuration_names_its_cause_and_writes_nothing(convert, text, message):
    assert message in convert(text, status=1)[1]
