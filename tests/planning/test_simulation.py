import pandas as pd
import pytest
from distributed import LocalCluster

import rtgp
from rtgp.design.errors import FieldError

UNIT = {"low": 0, "high": 1}


def create_experiment(task="yes_no", max_trials=12, parameters=None, stop=None, **settings):
    stop = {"max_trials": max_trials, **(stop or {})}
    settings = {"model": "auto" if task in ("rating", "continuous") else "choice", **settings}
    return rtgp.Experiment(task=task, parameters=parameters or {"x": UNIT}, stop=stop, **settings)


def test_error_falls_with_trials():
    experiment = create_experiment(max_trials=30)
    summary = rtgp.simulate(experiment, lambda setting: 15 * (setting["x"] - 0.3), participants=4, jobs=1).summary
    assert summary["trials"].tolist() == [10, 15, 20, 30]
    assert summary["error"].iloc[-1] < min(summary["error"].iloc[0], 0.08)
    assert summary["minutes"].iloc[-1] == pytest.approx(30 * 2 / 60, rel=0.25)


@pytest.mark.parametrize(
    ("experiment", "limit"),
    [
        (create_experiment("pair", parameters={"x": UNIT, "kind": {"categories": ["oak", "ash"]}}), 2.5),
        (create_experiment("pair", pool={f"clip {row}": {"x": row / 7} for row in range(8)}), 2.5),
        (create_experiment("pair", allow_ties=True, goal={"kind": "explore"}, timeout_s=2), 0.27),
        (create_experiment("yes_no", goal={"kind": "optimum"}), 0.25),
        (create_experiment("forced_choice", alternatives=4, confidence_levels=3, goal={"kind": "explore"}), 0.27),
        (create_experiment("best_of", option_count=4), 1.5),
        (create_experiment("rating", rating_levels=7, goal={"level": 4, "intensity": "x"}), 0.15),
        (create_experiment("continuous", goal={"kind": "explore"}), 1.5),
    ],
)
def test_every_goal_and_response_type_has_a_small_error(experiment, limit):
    # After so few trials about one participant in ten is far off, so the limits are on the mean.
    simulation = rtgp.simulate(experiment, participants=3, jobs=1)
    assert simulation.summary["trials"].tolist() == [10, 12]
    assert simulation.scores["error"].min() >= 0
    assert simulation.summary["error"].iloc[-1] < limit


def test_participants_take_the_given_functions_in_turn():
    # The first has no threshold, which ten trials make plain; the second's cannot be learned.
    truths = [lambda setting: 20, lambda setting: 1 if int(setting["x"] * 500) % 2 else -1]
    errors = rtgp.simulate(
        create_experiment(max_trials=10), truths, participants=3, behaviour="diffusion", jobs=1
    ).scores["error"]
    assert errors.tolist() == pytest.approx([0, 0.5, 0], abs=0.05)


def test_the_time_limit_runs_on_the_participants_clock():
    experiment = create_experiment(stop={"max_minutes": 1}, timeout_s=1, schedule={"practice": [{"x": 1}] * 2})
    scores = rtgp.simulate(experiment, participants=1, typical_rt_s=3600, gap_s=10, jobs=1).scores
    assert scores[["trials", "minutes", "stopped"]].values.tolist() == [[4, pytest.approx(1.1), "max_minutes"]]


def test_precision_ends_sessions_early():
    experiment = create_experiment(max_trials=60, stop={"precision": 0.5, "min_trials": 12}, goal={"intensity": "x"})
    endings = rtgp.simulate(experiment, participants=2, jobs=1).endings
    assert set(endings["stopped"]) == {"precision"}
    assert endings["precision"].max() <= 0.5


def test_processes_and_a_dask_cluster_give_the_same_results():
    def simulate_scores(**options):
        return rtgp.simulate(
            create_experiment(), lambda setting: 9 * setting["x"] - 4, participants=2, **options
        ).scores

    alone = simulate_scores(jobs=1)
    assert not alone.equals(simulate_scores(jobs=1, seed=1))
    pd.testing.assert_frame_equal(simulate_scores(jobs=2), alone, check_exact=True)
    with LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        pd.testing.assert_frame_equal(simulate_scores(cluster=cluster.scheduler_address), alone, check_exact=True)
        assert cluster.scheduler.n_tasks >= 2


@pytest.mark.parametrize(
    "option",
    [
        {"participants": 0},
        {"behaviour": "sleepy"},
        {"typical_rt_s": float("nan")},
        {"gap_s": -1},
        {"noise_sd": 0},
        {"seed": -1},
        {"jobs": 0},
        {"truth": []},
        {"truth": lambda setting: None},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(FieldError, match=f"^{next(iter(option))}: "):
        rtgp.simulate(create_experiment(), **{"jobs": 1, **option})
