"""From a study's fit to the prior of one person: a newcomer, a member given only the others, or a later visit."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rtgp.design.population import PooledHyperparameters, PopulationPrior
from rtgp.design.stimulus_layouts import SINGLE
from rtgp.design.study_results import StudySession
from rtgp.likelihoods.continuous import LATENT_PER_SCALE
from rtgp.models.hierarchical import HierarchicalFit
from rtgp.models.hierarchical_basis import compute_latents, sample_anchors
from rtgp.models.hierarchical_levels import Conditional
from rtgp.models.hierarchical_likelihoods import (
    get_shared_z_scores,
    match_asymptotes,
    pool_asymptotes,
    pool_likelihoods,
)
from rtgp.models.population import PooledPrior
from rtgp.models.posterior import Posterior
from rtgp.models.specification import ModelSpec
from rtgp.models.threads import use_one_thread

MAX_COMPONENT_COUNT = 48
INDIVIDUALITY = 0.1
VISIT_INDIVIDUALITY = 0.1
VISIT_LOG_GAIN_SD = 0.2
MAX_GAIN = 5.0


class PriorFactory:
    """The covariance in its priors follows from a few variance components, so it holds no person's own function."""

    @use_one_thread()
    def __init__(self, fit: HierarchicalFit, sessions: Sequence[StudySession]) -> None:
        self.fit = fit
        self.features = fit.basis.compute_features(fit.basis.anchors, SINGLE)
        self.deviation_variance = fit.draws.total_variance.mean(dim=0)
        self.likelihood_z_scores = pool_likelihoods(fit, sessions)
        self.asymptote_z_scores = pool_asymptotes(fit, sessions)

    def create_newcomer_prior(self) -> PopulationPrior:
        """For a fit with one cell."""
        cells = self.fit.posterior.cells
        return self._create_prior(Conditional(cells.sd, cells.root[0], cells.whitened[0]), 0, 0)

    def create_member_prior(self, person_index: int, condition_index: int | None = None) -> PopulationPrior:
        """By default, for the mean of the person's conditions."""
        design = self.fit.design
        condition = design.attendance[person_index] if condition_index is None else condition_index
        cells = self.fit.posterior.exclude_person(person_index)
        return self._create_prior(cells, int(design.person_groups[person_index]), condition)

    @use_one_thread()
    def _create_prior(self, cells: Conditional, group_index: int, condition: Tensor | int) -> PopulationPrior:
        basis, design = self.fit.basis, self.fit.design
        if isinstance(condition, int):
            condition = torch.eye(len(design.conditions), dtype=torch.float64)[condition]
        average = torch.kron(condition[None] / condition.sum(), torch.eye(len(basis.blocks), dtype=torch.float64))
        mean, covariance = cells.compute_moments()
        mean, covariance = (
            average @ mean,
            average @ covariance @ average.T + self.deviation_variance[group_index].diag(),
        )
        kernel, gain = basis.prior.get_named_raw(), float(mean[-1].exp())
        if "slope" in kernel:  # it scales both that prior's mean and its kernel
            kernel["slope"], gain = kernel["slope"] + math.log(gain), 1.0
        pooled = PooledHyperparameters(
            log_gain_sd=float(covariance[-1, -1].sqrt()),
            individuality=gain * INDIVIDUALITY,
            kernel=kernel,
            likelihoods=self.likelihood_z_scores,
            asymptotes=self.asymptote_z_scores,
            value_scale=basis.spec.value_scale,
        )
        root = mean[-1].exp() * self.features[:, :-1] @ torch.linalg.cholesky(covariance[:-1, :-1])
        latent = compute_latents(self.features, mean[None])[:, 0]
        return _create_population_prior(basis.spec, len(design.participants), latent, root, pooled)


@use_one_thread()
def create_next_visit_prior(posterior: Posterior) -> PopulationPrior:
    """The moments of one person's posterior. The gain and `individuality` allow for change."""
    spec, anchors = posterior.spec, sample_anchors(posterior.spec.space)
    gp = max(posterior.ensemble, key=lambda member: member.weight).gp
    draws, task, is_continuous = (
        posterior.sample_functions(anchors),
        gp.link.likelihood.task,
        not spec.response_type.choices,
    )
    if is_continuous:
        draws = (draws - task.value_centre) * LATENT_PER_SCALE / task.value_scale
    if spec.space.layout.is_comparison:
        draws = draws - draws.mean(dim=0)
    mean = draws.mean(dim=1)
    # A draw's deviation along the mean is one of gain, which must stay a factor.
    log_gains = (mean @ draws / (mean @ mean).clamp_min(1e-12)).clamp(1 / MAX_GAIN, MAX_GAIN).log()
    shapes = draws * torch.exp(log_gains.mean() - log_gains)
    pooled = PooledHyperparameters(
        log_gain_sd=math.hypot(float(log_gains.std()), VISIT_LOG_GAIN_SD),
        individuality=VISIT_INDIVIDUALITY,
        kernel=(gp.prior.base if isinstance(gp.prior, PooledPrior) else gp.prior).get_named_raw(),
        likelihoods={each.name: get_shared_z_scores(each.gp.link.likelihood) for each in posterior.ensemble},
        asymptotes=match_asymptotes(posterior),
        value_scale=(task.value_centre, task.value_scale) if is_continuous else None,
    )
    root = (shapes - shapes.mean(dim=1, keepdim=True)) / len(log_gains) ** 0.5
    return _create_population_prior(spec, 1, shapes.mean(dim=1), root, pooled)


def _create_population_prior(
    spec: ModelSpec, person_count: int, mean: Tensor, root: Tensor, pooled: PooledHyperparameters
) -> PopulationPrior:
    """From the latent's `mean` at the anchors, and its covariance `root root'` without the gain."""
    if spec.asymptote_prior is None:  # no sampler integrates over the gain, so it becomes a component
        root = torch.column_stack([root, pooled.log_gain_sd * mean])
        pooled = pooled.model_copy(update={"log_gain_sd": pooled.log_gain_sd / 3})
    vectors, sds, _ = torch.linalg.svd(root, full_matrices=False)
    return PopulationPrior(
        version=2,
        people=person_count,
        parameters=dict(spec.space.varied),
        points=sample_anchors(spec.space).tolist(),
        mean=mean.tolist(),
        components=(vectors * sds).T[sds > 1e-3 * sds[0]][:MAX_COMPONENT_COUNT].tolist(),
        pooled=pooled,
    )
