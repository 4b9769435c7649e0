"""Fitting one likelihood: sweeps over the sites alternate with steps on the hyperparameters.

Work is capped in iterations and never in seconds, so that a fit is repeatable.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from rtgp.design.parameters import Array
from rtgp.likelihoods.base import BaseLikelihood
from rtgp.models.base_prior import Prior
from rtgp.models.inducing import subsample_indices
from rtgp.models.inference import INFERENCE, Inference, LatentMarginals
from rtgp.models.sites import InducingFeatures, SitePosterior, Sites, TrainingData


class FitResult(NamedTuple):
    likelihood: BaseLikelihood
    posterior: SitePosterior
    latents: LatentMarginals

    @property
    def prior(self) -> Prior:
        return self.posterior.basis.prior

    @property
    def data(self) -> TrainingData:
        return self.posterior.basis.data

    @property
    def z_scores(self) -> Tensor:
        return torch.cat([self.prior.z_scores, self.likelihood.z_scores])


@dataclass(frozen=True)
class Engine:
    """The fitting algorithm, with its options. A z-score is a raw hyperparameter, standardised by its hyperprior."""

    inference: Inference = INFERENCE["ep"]
    initial_sweeps: int = 5
    sweeps_per_round: int = 2
    final_sweeps: int = 8
    max_cycle_count: int = 10
    """A cycle is two rounds of tuning, and a jump to the limit that they point to."""
    z_tolerance: float = 0.05
    """Cycles end once every z-score is this close to its limit."""
    pilot_trial_count: int = 120
    """A long session starts from the fit of this many of its trials."""
    coarse_inducing_counts: tuple[int, ...] = (40, 96)
    """A cold fit tunes on the first of these numbers of inducing points that is enough, and then fits on all."""
    max_lost_information: float = 1.0
    """They are enough if `compute_lost_information` is below this, both before and after tuning."""
    max_tuning_points: int = 1000
    """The kernel is tuned on at most this many trials, which already determine its few hyperparameters."""
    max_z_step: float = 0.75
    """Fixed sites approximate the likelihood only near the fit that they came from."""
    max_z_score: float = 6.0

    def fit_cold(self, prior: Prior, likelihood: BaseLikelihood, data: TrainingData) -> FitResult:
        """Fit from the hyperpriors' means, until the hyperparameters converge."""
        sites = Sites.create_flat(len(data), data.latent_shape)
        if len(data) > 1.5 * self.pilot_trial_count:
            rows = subsample_indices(len(data), self.pilot_trial_count)
            pilot = replace(self, max_cycle_count=2).fit_cold(prior, likelihood, data.select_rows(rows))
            sites = Sites(
                *(flat.index_copy(0, rows, each) for flat, each in zip(sites, pilot.posterior.sites, strict=True))
            )
            prior, likelihood = pilot.prior, pilot.likelihood
        counts = [
            count for count in self.coarse_inducing_counts if 1.5 * count < min(len(data.distinct), data.max_inducing)
        ]
        for resolution in [*map(data.with_max_inducing, counts), data]:
            fit = self.fit_sites(prior, likelihood, resolution, sites, self.initial_sweeps)
            if resolution is data or fit.posterior.compute_lost_information() < self.max_lost_information:
                fit = self._tune_until_converged(fit)
            prior, likelihood, sites = fit.prior, fit.likelihood, fit.posterior.sites
            if fit.posterior.compute_lost_information() < self.max_lost_information:
                break
        return self.fit_sites(prior, likelihood, data, sites, self.final_sweeps)

    def fit_sites(
        self, prior: Prior, likelihood: BaseLikelihood, data: TrainingData, sites: Sites, max_sweeps: int
    ) -> FitResult:
        """Update the sites with the hyperparameters fixed."""
        basis = InducingFeatures(prior, data)
        return FitResult(likelihood, *self.inference.update_sites(basis, likelihood, sites, max_sweeps))

    def tune_hyperparameters(self, fit: FitResult, max_sweeps: int) -> FitResult:
        """One round: update the hyperparameters with the sites fixed, and then the sites."""
        data, sites = fit.data, fit.posterior.sites
        if not len(data):
            return fit
        prior = self._tune_prior(fit.prior, data, sites)
        return self.fit_sites(prior, self._tune_likelihood(fit), data, sites, max_sweeps)

    @torch.enable_grad()
    def compute_fisher_terms(self, likelihood: BaseLikelihood, fit: FitResult) -> tuple[Tensor, Tensor]:
        """The gradient (`p`) and information matrix (`p x p`) of the log posterior of the likelihood's z-scores.

        The information is the outer product of the trials' own gradients (Berndt et al. 1974), plus the prior's.
        """
        raw, loc, scale = likelihood.raw, likelihood.hyperprior.loc, likelihood.hyperprior.scale
        # With a copy of the hyperparameters for each trial, one backward pass gives every trial's gradient.
        copies = raw[:, None].repeat(1, len(fit.data)).requires_grad_()
        objective = self.inference.compute_objective(likelihood.with_raw(copies), fit.latents, fit.data.responses)
        scores = torch.autograd.grad(objective.sum(), copies)[0] * scale[:, None]
        return scores.sum(dim=1) - (raw - loc) / scale, scores @ scores.T + torch.eye(len(raw), dtype=torch.float64)

    def _tune_until_converged(self, fit: FitResult) -> FitResult:
        for _ in range(self.max_cycle_count if len(fit.data) else 0):
            middle = self.tune_hyperparameters(fit, self.sweeps_per_round)
            start, fit = fit, self.tune_hyperparameters(middle, self.sweeps_per_round)
            first, second = middle.z_scores - start.z_scores, fit.z_scores - middle.z_scores
            # Rounds converge geometrically, and slowly where the slope and the lapse rate trade off (Aitken's method).
            ratio = float((second @ first / (first @ first + 1e-12)).clamp(0, 0.9))
            remaining = second * ratio / (1 - ratio)
            # The first round also absorbs the last jump, so the ratio can be too low; assume at least 3/4.
            if torch.cat([3 * second, remaining]).abs().max() < self.z_tolerance:
                break
            fit = self._shift_z_scores(fit, remaining.clamp(-self.max_z_step, self.max_z_step))
        return fit

    def _shift_z_scores(self, fit: FitResult, shift: Tensor) -> FitResult:
        z_scores = (fit.z_scores + shift).clamp(-self.max_z_score, self.max_z_score)
        prior_z, likelihood_z = z_scores.split([len(fit.prior.raw), len(fit.likelihood.raw)])
        prior, likelihood = fit.prior.with_z_scores(prior_z), fit.likelihood.with_z_scores(likelihood_z)
        return self.fit_sites(prior, likelihood, fit.data, fit.posterior.sites, 2 * self.sweeps_per_round)

    def _tune_likelihood(self, fit: FitResult) -> BaseLikelihood:
        """Two steps of Fisher scoring from the best restart point, each with a backtracking line search."""

        def compute_log_posterior(likelihood: BaseLikelihood) -> float:
            objective = self.inference.compute_objective(likelihood, fit.latents, fit.data.responses)
            return float(objective.sum() + likelihood.compute_log_hyperprior())

        starts = [fit.likelihood, *map(fit.likelihood.with_raw, fit.likelihood.get_restart_points())]
        best_value, best = max(((compute_log_posterior(start), start) for start in starts), key=lambda pair: pair[0])
        loc, scale = best.hyperprior.loc, best.hyperprior.scale
        bounds = loc - self.max_z_score * scale, loc + self.max_z_score * scale
        for _ in range(2):
            gradient, information = self.compute_fisher_terms(best, fit)
            step = torch.linalg.solve(information, gradient)
            step = scale * step / max(1.0, float(step.abs().max()) / (2 * self.max_z_step))
            for step_size in (1, 0.4, 0.1):
                candidate = best.with_raw((best.raw + step_size * step).clamp(*bounds))
                if (value := compute_log_posterior(candidate)) > best_value:
                    best_value, best = value, candidate
                    break
            else:
                break
        return best

    @torch.enable_grad()
    def _tune_prior(self, prior: Prior, data: TrainingData, sites: Sites) -> Prior:
        """A few L-BFGS steps on the evidence."""
        if len(data.distinct) > self.max_tuning_points:
            rows = subsample_indices(len(data), self.max_tuning_points)
            data, sites = data.select_rows(rows), Sites(sites.precision[rows], sites.shift[rows])

        def compute_loss(position: Array) -> tuple[float, Array]:
            z_scores = torch.tensor(position, requires_grad=True)
            candidate = prior.with_z_scores(z_scores)
            evidence = self.inference.create_posterior(InducingFeatures(candidate, data), sites).compute_log_evidence()
            loss = -evidence - candidate.compute_log_hyperprior()
            return loss.item(), torch.autograd.grad(loss, z_scores)[0].numpy()

        start = prior.z_scores.numpy()
        bounds = scipy.optimize.Bounds(
            np.maximum(start - self.max_z_step, -self.max_z_score),
            np.minimum(start + self.max_z_step, self.max_z_score),
        )
        options = {"maxiter": 3, "maxfun": 4, "gtol": 0.05}
        result = scipy.optimize.minimize(
            compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return prior.with_z_scores(torch.from_numpy(result.x))
