"""A fitted GP of options, and its predictions for whole sets."""

from typing import Any

import torch
from botorch.posteriors.posterior import Posterior
from torch import Tensor
from torch.nn.functional import pad

from rtgp.design.stimulus_layouts import StimulusLayout
from rtgp.likelihoods.link import Link
from rtgp.likelihoods.responses import Responses
from rtgp.models.base_prior import is_set
from rtgp.models.best_of.inference import match_sites
from rtgp.models.best_of.options import (
    MultiNormal,
    compute_margin_moments,
    compute_margins,
    create_normal_nodes,
    rotate_options,
    split_options,
    subtract_from_first,
)
from rtgp.models.engine import FitResult
from rtgp.models.gp import SiteGP
from rtgp.models.sites import CHUNK_SIZE, Normal, Sites


class SetGP(SiteGP):
    """Its `datapoints` are options. Where one latent has to stand for a stimulus, it is the margin of option a."""

    @property
    def slot_count(self) -> int:
        return self.prior.domain.layout.slot_count

    def compute_marginals(self, points: Tensor, layout: StimulusLayout | None = None) -> Normal:
        if layout is not None:
            return super().compute_marginals(points, layout)
        return self._compute_first_margins(split_options(points, self.slot_count))

    def predict_rt_s(self, points: Tensor, latent: Normal) -> Tensor:
        """The median RT when the best option is chosen."""
        options = split_options(points, self.slot_count)
        means = super().compute_marginals(options.flatten(0, 1)).mean.view(options.shape[:2])
        return super().predict_rt_s(points, self._compute_first_margins(rotate_options(options, means.argmax(dim=1))))

    def posterior(self, X: Tensor, *args: Any, **kwargs: Any) -> Posterior:
        """The joint values of the `qk` options of `batch x q x kd` stimuli."""
        is_stimuli = kwargs.get("layout") is None
        points = split_options(X, self.slot_count).flatten(-3, -2) if is_stimuli else X
        return super().posterior(points, *args, **kwargs)

    def sample_margins(self, points: Tensor, count: int) -> Tensor:
        """`k x n x count` joint draws of the options' margins at `n x kd` stimuli."""
        values = self._compute_values(split_options(points, self.slot_count))
        return compute_margins(values.transform_nodes(create_normal_nodes(self.slot_count, count))).mT

    def condition_on_response(self, point: Tensor, response: Responses) -> tuple[SetGP, Sites]:
        """Add one trial, a row of `SetData.points`, by an update of rank `r`."""
        options = point.view(self.slot_count, -1)
        latent = self.compute_latent_posterior(options)
        cavity = MultiNormal(latent.mean[None], latent.compute_covariance(latent)[None]).compute_contrasts()
        site, _ = match_sites(self.link.likelihood, cavity, response)
        [mean], [covariance], [precision], [shift] = *cavity, *site
        directions = subtract_from_first(torch.cat([-latent.reduced.T, torch.eye(len(options))]))
        gain = directions @ torch.linalg.inv(torch.eye(len(mean)) + precision @ covariance)
        weights = pad(self.weights, (0, len(options))) + gain @ (shift - precision @ mean)
        reduction = torch.addmm(pad(self.reduction, (0, len(options)) * 2), gain @ precision, directions.T)
        return SetGP(self.prior, self.link, torch.cat([self.datapoints, options]), weights, reduction), site

    def _compute_values(self, options: Tensor) -> MultiNormal:
        latent = self.compute_latent_posterior(options)
        return MultiNormal(latent.mean, latent.compute_covariance(latent))

    def _compute_first_margins(self, options: Tensor) -> Normal:
        chunks = [
            compute_margin_moments(self._compute_values(chunk).compute_contrasts())
            for chunk in options.split(CHUNK_SIZE)
        ]
        return Normal(*map(torch.cat, zip(*chunks, strict=True)))


def create_gp(fit: FitResult, link: Link) -> SiteGP:
    """The model of a fit, of the class that its layout needs."""
    return (SetGP if is_set(fit.prior.domain.layout) else SiteGP).from_fit(fit, link)
