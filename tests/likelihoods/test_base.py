"""What every likelihood of ours must satisfy, checked by numerical integration."""

import pytest
import torch

from rtgp.likelihoods.base import Likelihood
from rtgp.likelihoods.choice import Choice
from rtgp.likelihoods.chronometric import Chronometric
from rtgp.likelihoods.responses import Responses, Task
from rtgp.likelihoods.wiener import AsymmetricDriftWiener, NonNegativeDriftWiener, Wiener
from tests.support.simulated import create_tensor

LATENTS = create_tensor([-6.0, -0.5, 0.0, 2.0])[:, None]
TIMED = [
    (Wiener, 0.0),
    (AsymmetricDriftWiener, 0.0),
    (NonNegativeDriftWiener, 0.5),
    (Chronometric, 0.0),
    (Chronometric, 1 / 3),
]


def create_perturbed_likelihood(kind, guess_rate):
    likelihood = kind(Task(guess_rate=guess_rate, timed=True))
    noise = torch.randn(len(likelihood.raw), dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return likelihood.with_raw(likelihood.raw + 0.7 * noise * likelihood.hyperprior.scale)


def create_responses(rt_s, upper=True, answered=True, timed=True):
    upper, answered, timed = (torch.as_tensor(flag).expand(len(rt_s)) for flag in (upper, answered, timed))
    return Responses(upper.double(), answered, timed, rt_s, torch.full_like(rt_s, 0.2), 0 * rt_s, 0 * rt_s)


def integrate_density(likelihood, upper, after_s=1e-4):
    log_rt = torch.linspace(create_tensor(after_s).log(), 12, 20_001, dtype=torch.float64)
    return torch.trapezoid((likelihood.log_prob(LATENTS, create_responses(log_rt.exp(), upper)) + log_rt).exp(), log_rt)


@pytest.mark.parametrize(("kind", "guess_rate"), TIMED)
def test_the_density_integrates_to_the_choice_probability(kind, guess_rate):
    likelihood = create_perturbed_likelihood(kind, guess_rate)
    probability = likelihood.choice_probability(LATENTS[:, 0])
    torch.testing.assert_close(integrate_density(likelihood, True), probability, atol=1e-4, rtol=0)
    torch.testing.assert_close(integrate_density(likelihood, False), 1 - probability, atol=1e-4, rtol=0)
    untimed = likelihood.log_prob(LATENTS, create_responses(create_tensor([1.0]), timed=False))
    torch.testing.assert_close(untimed.exp()[:, 0], probability)


@pytest.mark.parametrize(("kind", "guess_rate"), TIMED)
def test_a_timeout_has_the_mass_beyond_its_deadline(kind, guess_rate):
    likelihood = create_perturbed_likelihood(kind, guess_rate)
    censored = likelihood.log_prob(LATENTS, create_responses(create_tensor([1.5]), answered=False)).exp()[:, 0]
    torch.testing.assert_close(
        censored,
        integrate_density(likelihood, True, 1.5) + integrate_density(likelihood, False, 1.5),
        atol=1e-5,
        rtol=0,
    )


MIXED = create_responses(
    create_tensor([0.005, 0.7, 1.1, 2.0, 1.0, 40.0]),
    upper=[True, False, True, False, True, True],
    answered=[True, True, True, False, True, True],
    timed=[True, True, True, True, False, True],
)


def test_the_closed_form_of_wiener_agrees_with_quadrature():
    likelihood, mean, variance = (
        create_perturbed_likelihood(Wiener, 0),
        create_tensor([0, 1, -2, 0.5, 3, 0]),
        create_tensor([1, 4, 2, 3, 1, 0.05]),
    )
    for exact, numeric in zip(
        likelihood.compute_tilted_moments(mean, variance, MIXED),
        Likelihood.compute_tilted_moments(likelihood, mean, variance, MIXED),
        strict=True,
    ):
        torch.testing.assert_close(exact, numeric, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("kind", "guess_rate"), [*TIMED, (Choice, 0.5)])
def test_gradients_match_finite_differences(kind, guess_rate):
    likelihood = create_perturbed_likelihood(kind, guess_rate)

    def log_normaliser(raw, mean):
        return likelihood.with_raw(raw).compute_tilted_moments(mean, torch.ones_like(mean), MIXED).log_normaliser

    inputs = likelihood.raw.clone().requires_grad_(), create_tensor([0.1, 1, -2, 0.5, 3, 0.2]).requires_grad_()
    assert torch.autograd.gradcheck(log_normaliser, inputs, atol=1e-4)
