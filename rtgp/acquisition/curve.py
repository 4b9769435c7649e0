"""Choosing trials for a single psychometric curve whose slope and asymptotes are unknown.

The live fit has one value for each asymptote, so it cannot tell that a low ceiling and a high threshold explain the
same errors. Here all four parameters are integrated on a grid around that fit, as in psi-marginal (Prins 2013).
"""

from typing import NamedTuple

import numpy as np
import torch
from botorch.acquisition.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform
from torch import Tensor

from rtgp.likelihoods.psychometric import AsymptotePrior, PsychometricCurves
from rtgp.models.gp import SiteGP
from rtgp.models.sites import TrainingData
from rtgp.models.specification import ModelSpec

MIDPOINT_COUNT = 25
MIDPOINT_SD = 0.45
"""Of the prior, around the middle of the unit interval."""
LOG_SLOPE_OFFSETS = torch.tensor([-1.5, -0.9, -0.4, 0, 0.35, 0.7, 1.1, 1.6, 2.3, 3.2])
"""From the fitted slope. Few trials cannot rule out a step, so the grid reaches further upwards."""
RATE_EDGES = torch.tensor([0, 0.42, 0.57, 0.7, 0.81, 0.9, 1])
"""Quantiles of the prior that divide an asymptote's range into cells."""
MAX_EFFECTIVE_TRIAL_COUNT = 250
"""Longer sessions are tempered to this many trials, so that the grid still resolves the posterior."""
SAMPLE_COUNT = 256


class CurveSample(NamedTuple):
    """`S` logistic curves that rise along the unit interval."""

    midpoint: Tensor
    slope: Tensor
    curves: PsychometricCurves

    def compute_probability(self, positions: Tensor) -> Tensor:
        """Shape `n x S`."""
        return self.curves.compute_probability(self.slope * (positions[:, None] - self.midpoint))

    def compute_threshold(self, target: float) -> Tensor:
        fraction = (target - self.curves.lower) / (self.curves.upper - self.curves.lower)
        return (self.midpoint + fraction.logit(0.01) / self.slope).clamp(0, 1)


def sample_curves(gp: SiteGP, spec: ModelSpec, data: TrainingData, rng: np.random.Generator) -> CurveSample:
    """Posterior draws given the choices. The grid is finest at the midpoint and the slope of `gp`."""
    assert spec.asymptote_prior is not None
    answered = data.responses.answered
    positions, choices = orient_positions(data.points[answered], spec.sign), data.responses.value[answered].float()
    fitted_slope, slope_prior = float(gp.prior["slope"]), gp.prior.hyperpriors["slope"]
    line = torch.linspace(0, 1, 17, dtype=torch.float64)[:, None]
    log_odds = gp.compute_latent_posterior(orient_positions(line, spec.sign).double()[:, None]).mean
    centre = float(np.interp(0, log_odds.cummax(dim=0).values, line[:, 0]))
    ends = torch.asinh(2 * fitted_slope * (torch.tensor([-0.3, 1.3]) - centre))
    angles = torch.linspace(ends[0], ends[1], MIDPOINT_COUNT)
    midpoints, slopes = centre + angles.sinh() / (2 * fitted_slope), fitted_slope * LOG_SLOPE_OFFSETS.exp()
    log_midpoint_prior = angles.cosh().log() - ((midpoints - 0.5) / MIDPOINT_SD) ** 2 / 2
    [log_slope_steps] = torch.gradient(LOG_SLOPE_OFFSETS)
    log_slope_prior = log_slope_steps.log() - ((slopes.log() - slope_prior.loc) / slope_prior.scale) ** 2 / 2
    rates, log_rate_prior = _create_rate_grid(spec.asymptote_prior)

    # Trials that are within about a tenth of a log-odds are merged, so the cost does not grow with the session.
    _, bins = (8 * torch.asinh(fitted_slope * (positions - centre))).round().unique(return_inverse=True)
    counts, upper_counts = torch.bincount(bins).float(), torch.bincount(bins, choices)
    distances = torch.bincount(bins, positions) / counts - midpoints[:, None]
    probability = rates._replace(lower=rates.lower[:, None], upper=rates.upper[:, None]).compute_probability(
        (slopes[:, None] * distances[:, None])[:, :, None]
    )
    probability.clamp_(1e-4, 1 - 1e-4)
    log_likelihood = probability.log() @ upper_counts + (1 - probability).log_() @ (counts - upper_counts)
    log_weights = log_likelihood * min(1, MAX_EFFECTIVE_TRIAL_COUNT / max(len(positions), 1))
    log_weights += log_midpoint_prior[:, None, None] + log_slope_prior[:, None] + log_rate_prior

    cumulative = log_weights.flatten().softmax(dim=0).cumsum(dim=0)
    indices = torch.searchsorted(
        cumulative, cumulative[-1] * (torch.arange(SAMPLE_COUNT) + rng.random()) / SAMPLE_COUNT
    )
    midpoint, slope, rate = map(torch.from_numpy, np.unravel_index(indices.numpy(), log_weights.shape))
    return CurveSample(
        midpoints[midpoint], slopes[slope], rates._replace(lower=rates.lower[rate], upper=rates.upper[rate])
    )


def _create_rate_grid(asymptotes: AsymptotePrior) -> tuple[PsychometricCurves, Tensor]:
    """Pairs of asymptotes, and their log prior masses. A guess rate fixes the lower one."""
    axes = torch.tensor([0.0, 1.0]) if asymptotes.guess_rate else RATE_EDGES, RATE_EDGES
    z_scores = torch.cartesian_prod(*(torch.special.ndtri((edges[1:] + edges[:-1]) / 2) for edges in axes))
    return asymptotes.create_curves(z_scores), torch.cartesian_prod(*(edges.diff() for edges in axes)).log().sum(dim=1)


class CurveLookahead(AcquisitionFunction):
    """The expected drop in the variance of the threshold, plus `slope_weight` times that of the log slope.

    The threshold is measured in log-odds from its median, and compressed by asinh so that far tails do not dominate.
    """

    def __init__(self, model: SiteGP, sample: CurveSample, target: float, slope_weight: float, sign: int) -> None:
        super().__init__(model)
        self.sample, self.sign = sample, sign
        threshold, log_slope = sample.compute_threshold(target), sample.slope.log()
        distance = torch.asinh((threshold - threshold.median()) * log_slope.mean().exp())
        quantities = torch.column_stack([distance, slope_weight**0.5 * log_slope])
        self.deviations = (quantities - quantities.mean(dim=0)) / len(quantities)

    @t_batch_mode_transform(expected_q=1)  # type: ignore[arg-type]  # BoTorch types `self` as the base class
    def forward(self, X: Tensor) -> Tensor:
        probability = self.sample.compute_probability(orient_positions(X, self.sign))
        mean = probability.mean(dim=1).clamp(1e-4, 1 - 1e-4)
        return ((probability @ self.deviations).square().sum(dim=1) / (mean * (1 - mean))).to(X).reshape(X.shape[:-2])


def orient_positions(points: Tensor, sign: int) -> Tensor:
    """One-dimensional points as `n` positions along which the curve rises."""
    return (0.5 + sign * (points.flatten() - 0.5)).float()
