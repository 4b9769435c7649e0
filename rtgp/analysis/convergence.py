"""Estimates from the first trials of a session."""

from rtgp.models.ensemble import Ensemble, combine_fits
from rtgp.models.posterior import Posterior
from rtgp.models.registry import fit_ensemble
from rtgp.models.sites import Sites, TrainingData
from rtgp.models.threads import use_one_thread

PREFIX_DIVISORS = (8, 4, 2)
"""Together the prefixes hold fewer trials than the session."""
MIN_PREFIX_LENGTH = 5
SWEEP_COUNT = 6
DRAW_COUNT = 256


def list_prefix_lengths(trial_count: int) -> list[int]:
    return [length for divisor in PREFIX_DIVISORS if (length := trial_count // divisor) >= MIN_PREFIX_LENGTH]


@use_one_thread()
def fit_prefix(posterior: Posterior, trial_count: int) -> Posterior:
    """The posterior given only the first `trial_count` trials, under the full fit's highest-weighted member."""
    trials = posterior.trials[:trial_count]
    return Posterior(posterior.spec, trials, _refit_member(posterior, posterior.spec.encode_trials(trials)), DRAW_COUNT)


def _refit_member(posterior: Posterior, data: TrainingData) -> Ensemble:
    """Hyperparameters keep their values, since tuning them is most of the cost of a fit.

    The result has no sites, so its draws come from the Gaussian approximation, without the sampler.
    """
    member = max(posterior.ensemble, key=lambda each: each.weight)
    if member.sites is None:
        return fit_ensemble(posterior.spec, data)
    sites = Sites(*(column[: len(data)] for column in member.sites))
    fit = posterior.spec.engine.fit_sites(member.gp.prior, member.gp.link.likelihood, data, sites, SWEEP_COUNT)
    return [each._replace(sites=None) for each in combine_fits({member.name: fit})]
