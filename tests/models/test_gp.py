import pytest
import torch
from botorch.acquisition import UpperConfidenceBound
from botorch.generation import MaxPosteriorSampling
from botorch.optim import optimize_acqf

import rtgp
from rtgp.design.stimulus_layouts import SINGLE
from rtgp.likelihoods.responses import Responses
from tests.support.simulated import compute_peaked_utility, create_experiment, create_tensor, simulate_table


@pytest.fixture(scope="module")
def gp():
    study = create_experiment("pair", model="wiener")
    return rtgp.fit(study, simulate_table(study, compute_peaked_utility, 60)).members["wiener"]


def test_the_latent_of_a_pair_is_a_difference_of_utilities_plus_a_bias(gp):
    utility = gp.posterior(create_tensor([[0.2], [0.9]]), layout=SINGLE).mean[:, 0]
    there, back, tie = gp.posterior(create_tensor([[0.2, 0.9], [0.9, 0.2], [0.4, 0.4]])).mean[:, 0]
    torch.testing.assert_close(torch.stack([there, back]), tie + torch.stack([-utility.diff()[0], utility.diff()[0]]))


def test_botorch_can_optimise_and_sample_it():
    study = create_experiment(model="wiener")
    gp = rtgp.fit(study, simulate_table(study, compute_peaked_utility, 100)).members["wiener"]
    torch.manual_seed(0)
    best, _ = optimize_acqf(
        UpperConfidenceBound(gp, beta=0), create_tensor([[0], [1]]), q=1, num_restarts=2, raw_samples=16
    )
    assert float(best) == pytest.approx(0.7, abs=0.12)
    assert MaxPosteriorSampling(gp)(create_tensor([[0.0], [0.7], [0.7]]), num_samples=5).eq(0.7).all()


def test_observing_a_trial_conditions_the_joint_posterior_on_its_site(gp):
    points = create_tensor([[0.1, 0.8], [0.3, 0.6], [0.9, 0.0]])
    after, site = gp.condition_on_response(
        points[:1],
        Responses.from_values(create_tensor([0.0]), create_tensor([0.6])),
    )
    before = gp.posterior(points).distribution
    gain = before.covariance_matrix[0] / (1 / site.precision + before.variance[0])
    torch.testing.assert_close(
        after.compute_latent_posterior(points).mean, before.mean + gain * (site.shift / site.precision - before.mean[0])
    )
    torch.testing.assert_close(
        after.compute_latent_posterior(points).variance, before.variance - gain * before.covariance_matrix[0]
    )
