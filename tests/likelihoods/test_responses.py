import numpy as np
import pytest

from rtgp.design.response_types import ResponseOptions, YesNo
from rtgp.design.trials import Trial
from rtgp.likelihoods.responses import Responses

TIMES_S = np.random.default_rng(0).lognormal(-0.3, 0.3, 40)
IS_FAST = np.arange(40) % 4 == 0


@pytest.mark.parametrize(
    ("times_s", "expected"),
    [
        (TIMES_S, True),
        (TIMES_S * 1000, True),
        (TIMES_S / 1000, True),
        (TIMES_S.cumsum(), False),
        (TIMES_S + 30, False),
        (np.where(IS_FAST, 0.1, TIMES_S), ~IS_FAST),
    ],
)
def test_impossible_times_count_as_choices_alone(times_s, expected):
    responses = Responses.from_trials([Trial({}, 1, time_s) for time_s in times_s], YesNo(ResponseOptions()), None)
    assert responses.answered.all()
    assert (responses.timed.numpy() == expected).all()
