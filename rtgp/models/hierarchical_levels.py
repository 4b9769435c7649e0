"""The Gaussian levels of a study: a session's coefficients are those of its cell, plus deviations.

A cell is one of `G` groups in one of `K` conditions. Cells have independent, wide priors, so no difference between
them is shrunk. The deviations of the session, of the person in the condition, and of the person are integrated out in
turn, in time linear in the people.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rtgp.design.study_results import StudySession
from rtgp.likelihoods.hyperparameters import Parameterized, positive
from rtgp.models.hierarchical_basis import BLOCKS, FeatureBasis
from rtgp.models.hierarchical_sites import CoefficientSites

CELL_TREND_SD = 2.0
CELL_LOG_GAIN_SD = 1.5
GROUP_LOG_SPREAD_SD = 0.4
"""How far a group's variation between people may differ from that of the other groups."""


class StudyDesign:
    """The index of each session's person, group and condition. Labels are in order of first appearance."""

    def __init__(self, sessions: Sequence[StudySession]) -> None:
        self.participants, self.person_indices = _index_labels([each.participant for each in sessions])
        self.groups, self.group_indices = _index_labels([each.group for each in sessions])
        self.conditions, self.condition_indices = _index_labels([each.condition for each in sessions])
        self.person_groups = torch.zeros(len(self.participants), dtype=torch.int64)
        self.person_groups[self.person_indices] = self.group_indices
        self.attendance = torch.zeros(len(self.participants), len(self.conditions), dtype=torch.float64)
        """`P x K`: 1 where a person has a session in a condition."""
        self.attendance[self.person_indices, self.condition_indices] = 1
        self.cell_sizes = self.sum_by_group(self.attendance)
        self.has_visits = len(sessions) > len(self.participants)
        self.has_replicates = len(sessions) > int(self.attendance.sum()) > len(self.participants)
        """Whether a person's own effect of a condition can be told from the deviation of a session."""

    def sum_by_group(self, values: Tensor) -> Tensor:
        """From `P x ...` to `G x ...`."""
        return values.new_zeros(len(self.groups), *values.shape[1:]).index_add(0, self.person_groups, values)

    def sum_by_visit(self, values: Tensor) -> Tensor:
        """From a row for each session to `P x K x ...`."""
        totals = values.new_zeros(*self.attendance.shape, *values.shape[1:])
        return totals.index_put((self.person_indices, self.condition_indices), values, accumulate=True)


def _index_labels[Label](labels: list[Label]) -> tuple[list[Label], Tensor]:
    indices = {label: index for index, label in enumerate(dict.fromkeys(labels))}
    return list(indices), torch.tensor([indices[label] for label in labels])


class VarianceComponents(Parameterized):
    """The standard deviation of each block at each level, relative to the prior that the basis was built from."""

    def __init__(self, basis: FeatureBasis, design: StudyDesign) -> None:
        self.basis, self.design = basis, design
        levels = {"person": 0.25, "session": 0.1 * design.has_visits, "condition": 0.1 * design.has_replicates}
        hyperpriors = {
            f"{level}.{block}": positive(1.4 * median, 0.6) if block == "gain" else positive(median, 1.0)
            for level, median in levels.items()
            for index, block in enumerate(BLOCKS)
            if median and index in basis.blocks
        }
        for group in range(len(design.groups)) if len(design.groups) > 1 else ():
            hyperpriors |= {f"{name}.{group}": positive(1.0, GROUP_LOG_SPREAD_SD) for name in ("shape", "gain")}
        super().__init__({**hyperpriors, "roughness": positive(1.0, 0.6)})

    def compute_sd(self, level: str) -> Tensor:
        """`G x M`, for the level "person", "condition" or "session"."""
        zero, one = self.raw.new_zeros(()), self.raw.new_ones(())
        sd = torch.stack([self._values.get(f"{level}.{block}", zero) for block in BLOCKS])
        factors = [
            torch.stack(
                [self._values.get(f"{'gain' if block == 'gain' else 'shape'}.{group}", one) for block in BLOCKS]
            )
            for group in range(len(self.design.groups))
        ]
        return (sd * torch.stack(factors))[:, self.basis.blocks]

    def compute_total_variance(self) -> Tensor:
        """`G x M`: of a session around its cell."""
        return self.compute_sd("person") ** 2 + self.compute_sd("condition") ** 2 + self.compute_sd("session") ** 2

    def compute_cell_sd(self) -> Tensor:
        """Shape `M`. Without a mean m, w already sets a cell's scale, so its gain stays 1."""
        trend, gain = self.raw.new_tensor([CELL_TREND_SD, CELL_LOG_GAIN_SD if self.basis.has_mean else 0.0])
        return torch.stack([trend, trend, self["roughness"], gain])[self.basis.blocks]


class Conditional(NamedTuple):
    """Coefficients `sd * u`, where u is normal with the precision `root root'` and the mean `root'^-1 whitened`."""

    sd: Tensor
    root: Tensor
    whitened: Tensor

    @classmethod
    def from_sites(cls, sites: CoefficientSites, sd: Tensor) -> Conditional:
        """The product of `sites` and a prior of independent normals with mean 0."""
        identity = torch.eye(sd.shape[-1], dtype=torch.float64)
        root = torch.linalg.cholesky(identity + sd[..., None] * sites.precision * sd[..., None, :])
        return cls(sd, root, torch.linalg.solve_triangular(root, (sd * sites.shift)[..., None], upper=False))

    def compute_log_evidence(self) -> Tensor:
        return self.whitened.square().sum() / 2 - self.root.diagonal(dim1=-2, dim2=-1).log().sum()

    def transform_noise(self, noise: Tensor) -> Tensor:
        """From `... x M x S` standard normal values to draws."""
        draws: Tensor = torch.linalg.solve_triangular(self.root.mT, self.whitened + noise, upper=True)
        return self.sd[..., None] * draws

    def compute_moments(self) -> tuple[Tensor, Tensor]:
        covariance = self.sd[..., None] * torch.cholesky_inverse(self.root) * self.sd[..., None, :]
        return self.transform_noise(torch.zeros_like(self.whitened))[..., 0], covariance

    def reduce_parent_sites(self, parent: CoefficientSites, coupling: Tensor) -> CoefficientSites:
        """Integrate these coefficients out. `coupling` is the block of the joint precision that links them to it."""
        solved = torch.linalg.solve_triangular(self.root, self.sd[..., None] * coupling, upper=False)
        return CoefficientSites(
            parent.precision - solved.mT @ solved, parent.shift - (solved.mT @ self.whitened)[..., 0]
        )


class CellPosterior:
    """The posterior of each group's `K M` coefficients, given the variance components."""

    def __init__(self, sites: CoefficientSites, components: VarianceComponents) -> None:
        design = components.design
        log_evidence = components.compute_log_hyperprior()
        if design.has_visits:
            sessions = Conditional.from_sites(sites, components.compute_sd("session")[design.group_indices])
            sites = sessions.reduce_parent_sites(sites, sites.precision)
            log_evidence = log_evidence + sessions.compute_log_evidence()
        sites = CoefficientSites(*map(design.sum_by_visit, sites))
        if design.has_replicates:
            effects = Conditional.from_sites(sites, components.compute_sd("condition")[design.person_groups, None])
            sites = effects.reduce_parent_sites(sites, sites.precision)
            log_evidence = log_evidence + effects.compute_log_evidence()
        precision, shift = sites
        totals = CoefficientSites(precision.sum(dim=1), shift.sum(dim=1))
        people = Conditional.from_sites(totals, components.compute_sd("person")[design.person_groups])
        size = shift[0].numel()
        block_diagonal = precision.permute(0, 2, 3, 1).diag_embed(dim1=1, dim2=3).reshape(-1, size, size)
        self.person_sites = people.reduce_parent_sites(
            CoefficientSites(block_diagonal, shift.flatten(1)), precision.flatten(1, 2).mT
        )
        self.group_sites = CoefficientSites(*map(design.sum_by_group, self.person_sites))
        self.design = design
        self.cells = Conditional.from_sites(self.group_sites, components.compute_cell_sd().repeat(shift.shape[1]))
        self.log_evidence = log_evidence + people.compute_log_evidence() + self.cells.compute_log_evidence()

    def exclude_person(self, index: int) -> Conditional:
        """The cells of this person's group, given only the other people."""
        group, pairs = self.design.person_groups[index], zip(self.group_sites, self.person_sites, strict=True)
        return Conditional.from_sites(
            CoefficientSites(*(total[group] - own[index] for total, own in pairs)), self.cells.sd
        )
