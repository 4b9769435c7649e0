"""The stacked model of Shvartsman et al. (2024): a GP of log RT, and a choice GP that has log RT as one more input.

The choice GP is fitted at the observed times, and predicts at the first GP's posterior mean. Log RT is measured from
the session's median, and a timeout counts at the time allowed.
"""

import math
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from rtgp.design.stimulus_layouts import SINGLE, StimulusLayout
from rtgp.likelihoods.choice import Choice
from rtgp.likelihoods.gaussian import Gaussian
from rtgp.likelihoods.hyperparameters import positive
from rtgp.likelihoods.link import Link
from rtgp.models.base_prior import Domain, Prior
from rtgp.models.engine import Engine
from rtgp.models.gp import LatentPosterior, SiteGP
from rtgp.models.kernels import Constant, SlotSymmetric
from rtgp.models.sites import Normal, TrainingData
from rtgp.models.specification import ModelSpec

LOG_RT_OFFSET_SD = 0.3


def fit_stacked(spec: ModelSpec, data: TrainingData) -> StackedGP:
    responses, task = data.responses, spec.create_task(data.responses)
    log_rt = (responses.rt_s / task.median_rt_s).log()
    rt_data = TrainingData(data.points, responses._replace(value=log_rt, answered=responses.timed))
    rt_fit = Engine().fit_cold(create_log_rt_prior(spec.domain), Gaussian(task), rt_data)
    rt_gp = SiteGP.from_fit(rt_fit, Link(rt_fit.likelihood))

    inputs = torch.column_stack([data.points, log_rt.where(responses.timed, rt_fit.latents.marginal.mean)])
    fit = spec.engine.fit_cold(StackedPrior(spec.create_prior(), rt_gp), Choice(task), TrainingData(inputs, responses))
    return StackedGP(SiteGP.from_fit(fit, Link(fit.likelihood)), rt_gp, task.median_rt_s if task.timed else math.nan)


def create_log_rt_prior(domain: Domain) -> Prior:
    """A stationary function of the whole stimulus, invariant to the order of its slots, plus a constant."""
    correlation = SlotSymmetric(domain.create_stationary_kernel(), domain.layout.slot_count)
    hyperpriors = {
        **domain.create_length_scale_priors(0.4 * math.sqrt(domain.dimension), 0.3),
        "amplitude": positive(0.25, 0.7),
    }
    kernel = Constant("amplitude") * correlation + Constant(LOG_RT_OFFSET_SD)
    return Prior(replace(domain, layout=SINGLE), kernel, hyperpriors)


class StackedPrior(Prior):
    """The experiment's own prior on the stimulus, times an RBF kernel on the last input, which is log RT."""

    def __init__(self, stimulus_prior: Prior, rt_gp: SiteGP) -> None:
        self.stimulus_prior = stimulus_prior
        self.rt_gp = rt_gp
        hyperpriors = {**stimulus_prior.hyperpriors, "log_rt_length_scale": positive(1.5, 0.7)}
        super().__init__(stimulus_prior.domain, stimulus_prior.kernel, hyperpriors)

    def with_raw(self, raw: Tensor) -> Self:
        updated = super().with_raw(raw)
        updated.stimulus_prior = self.stimulus_prior.with_raw(raw[:-1])
        return updated

    def compute_log_hyperprior(self) -> Tensor:
        last: Tensor = self.hyperprior.log_prob(self.raw)[-1]
        return self.stimulus_prior.compute_log_hyperprior() + last

    def compute_mean(self, points: Tensor, layout: StimulusLayout | None = None) -> Tensor:
        return self.stimulus_prior.compute_mean(points[..., :-1], layout)

    def compute_covariance(
        self,
        left: Tensor,
        right: Tensor,
        left_layout: StimulusLayout | None = None,
        right_layout: StimulusLayout | None = None,
    ) -> Tensor:
        distance = (left[..., :, None, -1] - right[..., None, :, -1]) / self["log_rt_length_scale"]
        covariance = self.stimulus_prior.compute_covariance(left[..., :-1], right[..., :-1], left_layout, right_layout)
        return covariance * torch.exp(-(distance**2) / 2)

    def get_values(self) -> dict[str, float]:
        rt_values = {**self.rt_gp.prior.get_values(), **self.rt_gp.link.likelihood.get_values()}
        return {**super().get_values(), **{f"log_rt.{name}": value for name, value in rt_values.items()}}


class StackedGP(SiteGP):
    """The choice GP as a function of the stimulus alone."""

    def __init__(self, choice_gp: SiteGP, rt_gp: SiteGP, median_rt_s: float) -> None:
        super().__init__(choice_gp.prior, choice_gp.link, choice_gp.datapoints, choice_gp.weights, choice_gp.reduction)
        self.rt_gp = rt_gp
        self.median_rt_s = median_rt_s

    @property
    def uses_rt(self) -> bool:
        return True

    def compute_latent_posterior(self, points: Tensor, layout: StimulusLayout | None = None) -> LatentPosterior:
        """One slot of a pair has no RT of its own, so its utility is read at the median RT."""
        if layout in (None, self.prior.domain.layout):
            log_rt = self.rt_gp.compute_latent_posterior(points).mean
        else:
            log_rt = points.new_zeros(points.shape[:-1])
        return super().compute_latent_posterior(torch.cat([points, log_rt[..., None]], dim=-1), layout)

    def predict_rt_s(self, points: Tensor, latent: Normal) -> Tensor:
        return self.median_rt_s * self.rt_gp.compute_marginals(points).mean.exp()
