import numpy as np
import pytest
import torch
from scipy.special import ndtr

import rtgp
from rtgp.acquisition.functions import InformationGain, LevelSetLookahead
from rtgp.likelihoods.responses import Responses
from tests.support.simulated import (
    compute_linear_log_odds,
    create_experiment,
    create_tensor,
    simulate_table,
)


@pytest.fixture(scope="module")
def gp():
    study = create_experiment(model="wiener")
    return rtgp.fit(study, simulate_table(study, compute_linear_log_odds, 25)).members["wiener"]


def test_the_lookahead_is_the_average_over_simulated_updates(gp):
    reference, candidate = torch.linspace(0, 1, 30, dtype=torch.float64)[:, None], create_tensor([[0.45]])
    lookahead = LevelSetLookahead(gp, reference, level=0.0)
    shifts = lookahead.compute_update_sd(gp.compute_latent_posterior(candidate), lookahead.reference)[0].numpy()
    distance = lookahead.reference.mean.numpy() - 0.0
    variance, z_scores = lookahead.reference.variance.numpy(), np.random.default_rng(0).normal(size=(200_000, 1))
    now, later = (
        ndtr(distance / np.sqrt(variance)),
        ndtr((distance + z_scores * shifts) / np.sqrt(variance - shifts**2)),
    )
    assert float(lookahead(candidate[None])) == pytest.approx(
        np.mean(now * (1 - now) - later * (1 - later)) * len(now) / 30, rel=0.02
    )


@pytest.mark.parametrize("mean", [0.0, -1.5, 3.0])
def test_the_gain_is_the_variance_of_the_updated_mean_with_noise_on_the_latent(gp, mean):
    rt_s = torch.exp(torch.linspace(-3, 4, 2000, dtype=torch.float64)).repeat(2)
    responses = Responses.from_values((torch.arange(4000) < 2000).double(), rt_s)
    tilted = gp.link.likelihood.compute_tilted_moments(torch.full_like(rt_s, mean), torch.full_like(rt_s, 2), responses)
    noiseless = float(torch.softmax(tilted.log_normaliser + rt_s.log(), dim=0) @ (tilted.mean - mean) ** 2 / 2**2)
    expected = 1 / (1 / noiseless + (gp.link.likelihood.relative_latent_noise * mean) ** 2)
    assert float(gp.outcomes.compute_gain(create_tensor([mean]), create_tensor([2.0]))) == pytest.approx(
        expected, rel=0.04
    )


def test_rt_adds_most_where_the_choice_is_nearly_certain(gp):
    points = create_tensor([[[0.4]], [[0.9]]])
    at_threshold, easy = InformationGain(gp)(points) / InformationGain(gp, use_rt=False)(points)
    assert 1 <= at_threshold < 1.5 < easy
