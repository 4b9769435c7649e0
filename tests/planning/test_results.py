import pandas as pd
import pytest

from rtgp import Experiment
from rtgp.planning.results import Simulation


@pytest.fixture
def simulation():
    experiment = Experiment(name="costs $1 or $2_^", task="yes_no", parameters={"x": {"low": 0, "high": 1}})
    rows = [
        (0, 10, 1.0, 0.1, 0.5, None),
        (0, 14, 1.5, 0.04, 0.2, "precision"),
        (1, 10, 1.0, 0.1, 0.9, None),
        (1, 20, 2.5, 0.3, 0.6, None),
        (1, 30, 3.5, 0.08, 0.4, "max_trials"),
    ]
    columns = ["participant", "trials", "minutes", "error", "precision", "stopped"]
    return Simulation(experiment, pd.DataFrame(rows, columns=columns))


def test_a_participant_who_stopped_keeps_their_last_answer(simulation):
    summary = simulation.summary
    assert summary["trials"].tolist() == [10, 20, 30]
    assert summary["error"].tolist() == pytest.approx([0.1, 0.17, 0.06])
    assert summary["minutes"].tolist() == [1, 2, 2.5]
    assert summary["stopped"].tolist() == [0, 0.5, 1]


def test_trials_needed_passes_over_an_early_dip(simulation):
    assert [simulation.trials_needed(error) for error in (0.3, 0.15, 0.01)] == [10, 30, None]


def test_the_text_says_how_sessions_ended(simulation):
    assert "1 by precision, 1 by max_trials) after a median of 22 trials and 2.5 minutes" in str(simulation)


def test_the_figure_shows_error_against_trials_and_minutes(simulation, tmp_path):
    figure = simulation.plot()
    figure.savefig(tmp_path / "plan.png")
    assert [axes.get_xlabel() for axes in figure.axes] == ["trials", "minutes"]
    assert figure.axes[1].lines[0].get_xydata().tolist() == [[1, 0.1], [1.5, 0.04]]
