import math

import numpy as np
import pytest

import rtgp
from rtgp.analysis.fitted import fit_trials
from rtgp.analysis.study_measures import summarize_spread
from rtgp.design.study_results import StudyEstimate
from rtgp.figures.study import render_study_report, summarize_study
from rtgp.io.study_report import STUDY_TABLES
from rtgp.planning.observers import Observer
from tests.support.simulated import create_experiment
from tests.support.simulated_studies import create_curve, simulate_groups, simulate_people

EXPERIMENT = create_experiment(goal={"intensity": "x"})


@pytest.fixture(scope="module")
def table():
    return simulate_groups(EXPERIMENT, 150)


@pytest.fixture(scope="module")
def study(table):
    return rtgp.fit_study(EXPERIMENT, table, jobs=1)


@pytest.mark.parametrize(
    ("measure", "expected"), [(None, 0.2), ("jnd", math.log(3) / 24), ("slope", -3), ("log_odds", -4.2)]
)
def test_a_difference_between_groups_is_found(study, measure, expected):
    contrast = study.compare_groups("control", "patient", measure=measure)
    assert contrast.low < expected < contrast.high
    assert contrast.low * contrast.high > 0
    assert study.compare_groups("patient", "control", measure=measure).value == pytest.approx(-contrast.value)


def test_the_population_lies_between_its_groups(study):
    thresholds = [study.estimate(group=group).threshold.value for group in ("control", None, "patient")]
    assert thresholds == pytest.approx([0.35, 0.45, 0.55], abs=0.03)
    assert study.estimate(group="control").trials_seen == 750


def test_pooling_narrows_a_short_sessions_interval_around_its_own_group(table):
    short = table.drop(table.index[table["participant"] == "patient2"][8:])
    study = rtgp.fit_study(EXPERIMENT, short.query("participant not in ('control3', 'control4')"), jobs=1)
    pooled = study.participants["patient2"].estimate().threshold
    alone = rtgp.fit(EXPERIMENT, short[short["participant"] == "patient2"]).estimate().threshold
    assert pooled.low < 0.55 < pooled.high
    assert pooled.width < 0.8 * alone.width


def test_the_typical_slope_is_the_geometric_mean_without_an_intensity_too():
    experiment = create_experiment(names="xy")
    people = [(create_curve(0.3 + 0.1 * (index % 5), 8 * 1.5**index), {"participant": index}) for index in range(7)]
    study = rtgp.fit_study(experiment, simulate_people(experiment, people, 150), jobs=1)
    assert study.estimate({"y": 0.5}).psychometric.jnd.value == pytest.approx(math.log(3) / 27, rel=0.3)


def test_conditions_are_compared_within_people():
    people = [
        (create_curve(threshold + change, 30), {"participant": index, "condition": condition})
        for index, threshold in enumerate(np.linspace(0.2, 0.7, 8))
        for condition, change in (("before", 0), ("after", 0.06))
    ]
    study = rtgp.fit_study(EXPERIMENT, simulate_people(EXPERIMENT, people, 150), jobs=1)
    contrast = study.compare_conditions("before", "after")
    assert 0 < contrast.low < 0.06 < contrast.high
    assert study.estimate().threshold.width > 0.15


def test_a_contrast_on_a_log_scale_is_in_decades_and_follows_the_context():
    parameters = {"level": {"low": 0.01, "high": 1, "scale": "log"}, "y": {"low": 0, "high": 1}}
    experiment = create_experiment(parameters=parameters, goal={"intensity": "level", "direction": "decreasing"})
    people = [
        (
            lambda setting, loss=loss: -10 * (math.log10(setting["level"]) + 1.3 - loss * setting["y"]),
            {"participant": f"{group}{index}", "group": group},
        )
        for group, loss in (("a", 0), ("b", 0.6))
        for index in range(4)
    ]
    study = rtgp.fit_study(experiment, simulate_people(experiment, people, 200), jobs=1)
    differences = [study.compare_groups("a", "b", {"y": y}).value for y in (0.1, 0.9)]
    assert differences == pytest.approx([0.06, 0.54], abs=0.12)


@pytest.mark.parametrize(("signs", "low", "high"), [((1,) * 6, 0.8, 1), ((1, 1, 1, 1, -1, -1), 0, 0.5)])
def test_a_panel_gives_a_ranking_and_its_agreement(signs, low, high):
    experiment = create_experiment("pair", parameters={}, pool=list("abcde"))
    people = [
        (lambda setting, sign=sign: sign * "abcde".index(setting["item"]), {"participant": index})
        for index, sign in enumerate(signs)
    ]
    study = rtgp.fit_study(experiment, simulate_people(experiment, people, 100), jobs=1)
    assert study.estimate().ranking[0].item == "e"
    assert low < summarize_spread(study.get_posterior(), study.estimate()).agreement.value < high
    last = fit_trials(experiment, study.sessions[-1].trials, study.priors.create_member_prior(5))
    assert (last.estimate().ranking[0].item in "de") == (signs[-1] > 0)


def test_the_spread_between_people_is_found(study):
    spread = summarize_spread(study.get_posterior(), study.estimate())
    assert spread.threshold_sd.low < 0.047 < spread.threshold_sd.high


def test_the_summary_survives_json(table):
    study = rtgp.fit_study(EXPERIMENT, table[table["participant"].str[-1] < "2"], jobs=1)
    result = study.summarize()
    assert StudyEstimate.model_validate_json(result.model_dump_json()) == result
    assert result.contrasts[0].difference == study.compare_groups("control", "patient")
    header, rows = STUDY_TABLES["participants"](EXPERIMENT, result)
    own = next(dict(zip(header, row, strict=True)) for row in rows if row[header.index("fit")] == "own")
    assert (own["participant"], own["group"]) == ("control0", "control")
    assert own["threshold_low"] < 0.29 < own["threshold_high"]


@pytest.mark.parametrize(
    "settings",
    [
        {"task": "forced_choice", "names": "xy", "goal": {"kind": "psychometric", "intensity": "x"}},
        {"parameters": {"x": {"low": 0, "high": 1}, "ear": {"categories": ["left", "right"]}}},
        {"task": "best_of", "option_count": 3},
        {"task": "rating", "rating_levels": 5, "goal": {"level": 3}},
        {"task": "continuous"},
        {
            "task": "pair",
            "allow_ties": True,
            "pool": {name: {"x": x} for name, x in zip("abc", (0, 0.5, 1), strict=True)},
        },
        {"goal": {"kind": "explore"}, "model": "wiener"},
    ],
)
def test_every_goal_has_a_report_in_which_labels_stay_text(settings):
    experiment = create_experiment(**settings)
    labels = [(1, "<b>$a"), (2, "b$")]
    people = [(create_curve(0.5, 8), {"participant": index, "condition": name}) for index, name in labels]
    summary = summarize_study(rtgp.fit_study(experiment, simulate_people(experiment, people, 20), jobs=1))
    assert summary.estimate.contrasts
    assert all(create_table(experiment, summary.estimate).rows for create_table in STUDY_TABLES.values())
    report = render_study_report(summary)
    assert report.count("data:image/png") == len(summary.pictures) >= 2
    assert "&lt;b&gt;$a" in report
    assert "<b>" not in report


@pytest.mark.parametrize(
    ("settings", "unit", "origin"),
    [
        ({"task": "rating", "rating_levels": 5, "goal": {"level": 3, "intensity": "x"}}, 1, 0),
        ({"task": "continuous", "goal": {"level": 500, "intensity": "x"}}, 20, 500),
    ],
)
def test_ratings_and_values_are_pooled_on_a_common_scale(settings, unit, origin):
    experiment = create_experiment(**settings)

    def create_truth(threshold):
        return lambda setting: origin + unit * 12 * (setting["x"] - threshold)

    people = [
        (create_truth(threshold + offset), {"participant": f"{group}{offset}", "group": group})
        for group, threshold in (("a", 0.4), ("b", 0.6))
        for offset in (-0.04, -0.01, 0.01, 0.04)
    ]
    table = simulate_people(experiment, people, 40, noise_sd=unit)
    study = rtgp.fit_study(experiment, table, jobs=1)
    contrast = study.compare_groups("a", "b")
    assert 0.07 < contrast.low < 0.2 < contrast.high
    means = [Observer(experiment, create_truth(each)).compute_mean_response({"x": 0.5}) for each in (0.4, 0.6)]
    contrast = study.compare_groups("a", "b", {"x": 0.5}, measure="mean")
    assert contrast.low < means[1] - means[0] < contrast.high < 0
    with pytest.raises(ValueError, match=r"measure: must be one of \['threshold', 'mean'\]"):
        study.compare_groups("a", "b", measure="jnd")

    # Three answers at one end of the range would give a session a very different scale of its own.
    few = table[table["participant"] == "a0.01"].nlargest(3, "x")
    threshold = rtgp.fit(experiment, few, study.priors.create_member_prior(2)).estimate().threshold
    assert 0.15 < threshold.low < 0.41 < threshold.high < 0.65


@pytest.mark.parametrize(
    "settings", [{"task": "best_of", "option_count": 3}, {"task": "pair", "allow_ties": True, "confidence_levels": 3}]
)
def test_sets_and_ties_give_differences_of_utility(settings):
    experiment = create_experiment(parameters={}, pool=list("abcd"), **settings)
    people = [
        (
            lambda setting, gain=gain: gain * "abcd".index(setting["item"]),
            {"participant": f"{gain} {index}", "group": gain},
        )
        for gain in (-1, 1)
        for index in range(3)
    ]
    study = rtgp.fit_study(experiment, simulate_people(experiment, people, 40, side_bias=1), jobs=1)
    contrast = study.compare_groups("-1", "1", {"item": "d"})
    assert 1.5 < contrast.low < 3 < contrast.high
    assert [each.item for each in study.estimate(group="1").ranking] == list("dcba")
    informed = fit_trials(experiment, study.sessions[3].trials[:2], study.priors.create_member_prior(3))
    assert informed.estimate().ranking[0].item == "d"


def test_people_who_all_give_one_answer_have_no_threshold_to_compare(table):
    study = rtgp.fit_study(EXPERIMENT, table.groupby("participant").head(20).assign(choice=1), jobs=1)
    assert study.estimate().threshold.value is None
    with pytest.raises(ValueError, match="no threshold lies within the bounds of x"):
        study.compare_groups("control", "patient")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="participant"), "participant: no such column"),
        (lambda rows: rows.assign(participant=rows["participant"].mask(rows.index == 3)), "row 3.participant: missing"),
        (lambda rows: rows.head(150), "at least 2 people"),
        (lambda rows: rows.head(900), "'patient' has one person"),
        (lambda rows: rows.assign(group=rows["group"].mask(rows.index == 0, "patient")), "'control0' is in two groups"),
        (lambda rows: rows.assign(condition=rows.index % 13), "at most 12 different values, got 13"),
    ],
)
def test_a_bad_table_is_explained(table, change, message):
    with pytest.raises(ValueError, match=message):
        rtgp.fit_study(EXPERIMENT, change(table))


def test_a_bad_contrast_is_explained(study):
    with pytest.raises(ValueError, match=r"'child' is not one of the groups with answers, \['control', 'patient'\]"):
        study.compare_groups("control", "child")
    with pytest.raises(ValueError, match="'before' is not one of the conditions"):
        study.compare_conditions("before", "after")
    with pytest.raises(ValueError, match="measure: must be one of"):
        study.compare_groups("control", "patient", measure="bias")
