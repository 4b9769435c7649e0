"""The typical person of some of a study's cells, as posterior draws that the goals can read."""

import torch
from torch import Tensor

from rtgp.design.stimulus_layouts import SINGLE, StimulusLayout
from rtgp.likelihoods.link import Link
from rtgp.models.base_prior import is_set
from rtgp.models.best_of.options import compute_margins, split_options
from rtgp.models.hierarchical import HierarchicalFit
from rtgp.models.hierarchical_basis import FeatureBasis, compute_latents
from rtgp.models.posterior import MemberDraws, Posterior


class CoefficientDraws(MemberDraws):
    """`S x M` coefficients. They determine the whole function, so marginal draws are joint draws too."""

    def __init__(self, basis: FeatureBasis, coefficients: Tensor, link: Link) -> None:
        self.basis, self.coefficients, self.link = basis, coefficients, link
        self.count = len(coefficients)

    def compute_log_odds(self, latents: Tensor) -> Tensor:
        return self.link.compute_log_odds(latents)

    def compute_responses(self, latents: Tensor) -> Tensor:
        return self.link.compute_response(latents)

    def sample_marginals(
        self, points: Tensor, layout: StimulusLayout | None, reference: Tensor | None = None
    ) -> Tensor:
        if layout is None and is_set(self.basis.spec.space.layout):
            return self.sample_margins(points)[0]
        features = self.basis.compute_features(points, layout)
        if reference is not None:
            features = features - self.basis.compute_features(reference, layout).mean(dim=0)
        return compute_latents(features, self.coefficients)

    def sample_margins(self, points: Tensor) -> Tensor:
        features = self.basis.compute_option_features(split_options(points, self.basis.spec.space.layout.slot_count))
        return compute_margins(torch.stack([compute_latents(each, self.coefficients) for each in features.unbind(1)]))

    def sample_functions(self, points: Tensor, layout: StimulusLayout | None) -> Tensor:
        return self.sample_marginals(points, layout)


class TypicalPosterior(Posterior):
    """The mean of the cells' coefficients under `G x K` weights. Draws are paired across all weights of one fit."""

    def __init__(self, fit: HierarchicalFit, weights: Tensor) -> None:
        super().__init__(fit.basis.spec, (), [])
        weights = weights / weights.sum()
        self.basis = fit.basis
        self.coefficients = torch.einsum("sgkm,gk->sm", fit.draws.cells, weights)
        self.person_variance = torch.einsum("sgm,gk->sm", fit.draws.person_sd**2, weights)[:, :-1]
        self._mean_link = Link(fit.draws.likelihood.with_raw(fit.draws.likelihood.raw.mean(dim=1)))
        self.members = [CoefficientDraws(fit.basis, self.coefficients, Link(fit.draws.likelihood))]

    def sample_excess(self, points: Tensor, target: float, corrected: bool) -> Tensor:
        """`n x S` latents, less the one whose mean response is `target`; if `corrected`, between the asymptotes."""
        if corrected:
            lower, upper = self.asymptotes.mean(dim=1).tolist()
            target = lower + target * (upper - lower)
        level = float(self._mean_link.compute_latent(target))
        return compute_latents(self.basis.compute_features(points), self.coefficients) - level

    def sample_agreement(self) -> Tensor:
        """The intraclass correlation: the shared fraction of the variance of a person's function over settings."""
        features = self.basis.compute_features(self.basis.anchors, SINGLE)
        features = features - features.mean(dim=0)
        shared = compute_latents(features, self.coefficients).square().sum(dim=0)
        return shared / (shared + self._sample_deviation_variance(features).sum(dim=0))

    def sample_crossing_sd(self, point: Tensor, axis: int, step: float = 0.02) -> Tensor:
        """The SD between people of where their latent reaches its level at `point`, along `axis`, to first order."""
        points = point.repeat(3, 1)
        points[:, axis] += torch.tensor([-step, 0, step])
        features = self.basis.compute_features(points, SINGLE)
        before, _, after = compute_latents(features, self.coefficients)
        return self._sample_deviation_variance(features)[1].sqrt() * 2 * step / torch.abs(after - before)

    def _sample_deviation_variance(self, features: Tensor) -> Tensor:
        return features[:, :-1].square() @ self.person_variance.T * torch.exp(2 * self.coefficients[:, -1])
