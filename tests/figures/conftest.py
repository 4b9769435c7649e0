import pytest

import rtgp
from tests.support.simulated import simulate_table


@pytest.fixture(scope="session")
def fit_simulated():
    """Fits random trials of a simulated participant whose log-odds, or utility, is `truth(setting)`."""

    def fit_table(settings, truth, count=12, edit=lambda table: table):
        experiment = rtgp.Experiment.model_validate({"model": "choice", **settings})
        return rtgp.fit(experiment, edit(simulate_table(experiment, truth, count)))

    return fit_table
