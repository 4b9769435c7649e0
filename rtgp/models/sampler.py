"""Sequential Monte Carlo from the Gaussian-site approximation to the exact posterior of a psychometric function.

With h the log-odds that the GP's latent represents at the `s` distinct stimuli, the target is

    prior(h) prior(a, b, asymptotes) p(choices | a (h + b), asymptotes) p(cues | choices, h).

The cues are RT and confidence. They may be centred elsewhere than the choices are, as under a response bias, so the
choices have a scale a and an offset b of their own. Cues then give the function its shape, and lose their hold on its
level and its slope as choices accumulate.

Particles start from the site posterior and the prior of the other parameters, and are tempered to the target. Tensors
have the `c` particles in their last axis. The number of operations depends on the data and the seed alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rtgp.likelihoods.hyperparameters import positive
from rtgp.likelihoods.psychometric import AsymptotePrior, PsychometricCurves
from rtgp.likelihoods.response_table import LATENT_GRID, interpolate_table
from rtgp.models.engine import FitResult
from rtgp.models.sites import CHUNK_SIZE

RT_OFFSET_SD = 0.75
"""Of b, in log-odds. After 100 trials near the threshold, RT moves it by under 8% of RT's own offset."""
CONFIDENCE_SD = 0.5
"""Of b and of log a. Confidence is a judgement about the choice, so it follows the choice more closely than RT does."""


@dataclass(frozen=True)
class SamplerOptions:
    min_effective_fraction: float = 0.6
    """Each stage raises the temperature as far as keeps this effective sample size, as a fraction of the particles."""
    max_stage_count: int = 40
    snapshot_count: int = 4
    """The particles are recorded this many times at the target."""
    moves_per_snapshot: int = 3
    target_acceptance_rate: float = 0.35


class Particles(NamedTuple):
    whitened: Tensor
    """`m x c`: standard normal under the site posterior."""
    shape: Tensor
    """`s x c`: (h - centre) / spread."""
    centre: Tensor
    spread: Tensor
    log_shape_ratio: Tensor
    """log p(cues | choices, h) minus the log of the sites."""
    curve: Tensor
    """`4 x c`: log(a spread), the level a (centre + b), and the asymptotes' z-scores. The choices determine these
    almost independently of h, which they would not for a and b."""
    log_choice_likelihood: Tensor

    @property
    def log_ratio(self) -> Tensor:
        """Of the target to the initial distribution."""
        return self.log_shape_ratio + self.log_choice_likelihood

    @property
    def scale(self) -> Tensor:
        return self.curve[0].exp() / self.spread

    @property
    def offset(self) -> Tensor:
        return self.curve[1] / self.scale - self.centre


class Samples(NamedTuple):
    """`S` draws, whose log-odds are `scale` (h + `offset`) for the latent m(x) + Kxz `weights`."""

    weights: Tensor
    scale: Tensor
    offset: Tensor
    curves: PsychometricCurves


class Sampler:
    def __init__(self, fit: FitResult, asymptotes: AsymptotePrior, rng: np.random.Generator) -> None:
        self.options = SamplerOptions()
        self.posterior, self.asymptotes, self.rng = fit.posterior, asymptotes, rng
        self.scale_prior, self.offset_sd = fit.prior.get_scale_prior(), fit.prior.get_offset_sd()
        self.compute_log_odds = fit.likelihood.compute_log_odds
        data, responses = fit.data, fit.data.responses
        self.upper_counts = data.sum_by_stimulus((responses.answered & responses.upper).double())
        self.lower_counts = data.sum_by_stimulus((responses.answered & ~responses.upper).double())
        self.factor = torch.linalg.solve_triangular(fit.posterior.root, fit.posterior.basis.features, upper=False).T
        self.mean = fit.posterior.basis.mean + self.factor @ fit.posterior.whitened
        weights = fit.posterior.precision + 1e-6
        self.stimulus_weights = weights / weights.sum()
        has_cues = fit.likelihood.uses_confidence or (fit.likelihood.uses_rt and responses.timed.any())
        self.cue_table = _tabulate_cue_likelihood(fit) if has_cues else None
        if fit.likelihood.uses_confidence:
            self.offset_sd, self.scale_prior = min(self.offset_sd, CONFIDENCE_SD), positive(1.0, CONFIDENCE_SD)
        elif has_cues:
            self.offset_sd = min(self.offset_sd, RT_OFFSET_SD)
        self.step_size = 0.7

    def sample_posterior(self, particle_count: int, draw_count: int) -> Samples:
        particles, temperature, options = self._create_particles(particle_count), 0.0, self.options
        for stage in range(options.max_stage_count):
            increment = 1 - temperature
            if stage < options.max_stage_count - 1:
                increment = self._find_increment(particles.log_ratio, increment)
            temperature += increment
            particles = self._move_particles(self._resample(particles, increment * particles.log_ratio), temperature)
            if temperature > 1 - 1e-9:
                break
        snapshots = []
        for _ in range(options.snapshot_count):
            for _ in range(options.moves_per_snapshot):
                particles = self._move_particles(particles, 1.0)
            snapshots.append((particles.whitened, particles.scale, particles.offset, particles.curve))
        columns = torch.linspace(0, options.snapshot_count * particle_count - 1, draw_count).round().long()
        whitened, scale, offset, curve = (torch.cat(parts, -1)[..., columns] for parts in zip(*snapshots, strict=True))
        weights = self.posterior.compute_weight_draws(whitened)
        return Samples(weights, scale, offset, self.asymptotes.create_curves(curve[2:].T))

    def _create_particles(self, count: int) -> Particles:
        whitened, z_scores = self._sample_normal(self.factor.shape[1], count), self._sample_normal(4, count)
        centre, spread = self._compute_centre_and_spread(
            self.compute_log_odds(self.mean[:, None] + self.factor @ whitened)
        )
        scale = torch.exp(self.scale_prior.loc + self.scale_prior.scale * z_scores[0])
        curve = torch.stack([(scale * spread).log(), scale * (centre + self.offset_sd * z_scores[1]), *z_scores[2:]])
        return self._evaluate_particles(whitened, curve)

    def _evaluate_particles(self, whitened: Tensor, curve: Tensor) -> Particles:
        latent = torch.addmm(self.mean[:, None], self.factor, whitened)
        log_odds = self.compute_log_odds(latent)
        centre, spread = self._compute_centre_and_spread(log_odds)
        shape = (log_odds - centre) / spread
        log_ratio = self.posterior.precision @ latent.square() / 2 - self.posterior.shift @ latent
        if self.cue_table is not None:
            log_ratio += interpolate_table(self.cue_table, log_odds).sum(dim=0)
        return Particles(whitened, shape, centre, spread, log_ratio, curve, self._compute_log_choices(shape, curve))

    def _compute_centre_and_spread(self, log_odds: Tensor) -> tuple[Tensor, Tensor]:
        """Over the stimuli, weighted by their information. The spread stays positive for constant log-odds."""
        centre = self.stimulus_weights @ log_odds
        return centre, (self.stimulus_weights @ (log_odds - centre).square() + 0.25).sqrt()

    def _compute_log_choices(self, shape: Tensor, curve: Tensor) -> Tensor:
        log_odds = torch.addcmul(curve[1], curve[0].exp(), shape)
        probability = self.asymptotes.create_curves(curve[2:].T).compute_probability(log_odds).clamp_(1e-12, 1 - 1e-12)
        return self.upper_counts @ probability.log() + self.lower_counts @ (1 - probability).log_()

    def _compute_log_target(self, particles: Particles, temperature: float) -> Tensor:
        """Without the standard normal density of `whitened`, which its proposal preserves."""
        log_scale = particles.scale.log()  # also the log Jacobian of the level with respect to b
        scale_z = (log_scale - self.scale_prior.loc) / self.scale_prior.scale
        squares = scale_z**2 + (particles.offset / self.offset_sd) ** 2 + particles.curve[2:].square().sum(dim=0)
        return temperature * particles.log_ratio - squares / 2 - log_scale

    def _move_particles(self, particles: Particles, temperature: float) -> Particles:
        """Three Metropolis-Hastings steps: on h by Crank-Nicolson, and on the curve by independence and random walk."""
        count = len(particles.centre)
        step_sizes = self.step_size * torch.from_numpy(self.rng.uniform(0.4, 1, count))
        noise = self._sample_normal(*particles.whitened.shape)
        whitened = (1 - step_sizes**2).sqrt() * particles.whitened + step_sizes * noise
        particles, rate = self._accept_proposals(
            particles, self._evaluate_particles(whitened, particles.curve), temperature
        )
        self.step_size = min(1.0, self.step_size * float(np.exp(rate - self.options.target_acceptance_rate)))

        mean = particles.curve.mean(dim=1, keepdim=True)
        root = 1.2 * torch.linalg.cholesky(particles.curve.cov() + 1e-6 * torch.eye(4))
        for is_independent in (True, False):
            noise = self._sample_normal(4, count)
            if is_independent:
                current = torch.linalg.solve_triangular(root, particles.curve - mean, upper=False)
                curve, log_correction = mean + root @ noise, (noise.square() - current.square()).sum(dim=0) / 2
            else:
                curve, log_correction = particles.curve + 0.6 * root @ noise, None
            log_choices = self._compute_log_choices(particles.shape, curve)
            proposals = particles._replace(curve=curve, log_choice_likelihood=log_choices)
            particles, _ = self._accept_proposals(particles, proposals, temperature, log_correction)
        return particles

    def _accept_proposals(
        self, current: Particles, proposals: Particles, temperature: float, log_correction: Tensor | None = None
    ) -> tuple[Particles, float]:
        """The new particles, and the acceptance rate."""
        log_ratio = self._compute_log_target(proposals, temperature) - self._compute_log_target(current, temperature)
        log_ratio = log_ratio if log_correction is None else log_ratio + log_correction
        accepted = log_ratio > -torch.from_numpy(self.rng.exponential(size=len(log_ratio)))
        fields = (old if old is new else new.where(accepted, old) for old, new in zip(current, proposals, strict=True))
        return Particles(*fields), float(accepted.double().mean())

    def _find_increment(self, log_ratio: Tensor, limit: float) -> float:
        """The largest rise in temperature, on a geometric grid, that keeps the effective sample size."""
        increments = limit * torch.logspace(0, -6, 61, dtype=torch.float64)
        sizes = 1 / torch.softmax(increments[:, None] * log_ratio, dim=1).square().sum(dim=1)
        too_small_count = int((sizes < self.options.min_effective_fraction * len(log_ratio)).sum())
        return float(increments[min(too_small_count, len(increments) - 1)])

    def _resample(self, particles: Particles, log_weights: Tensor) -> Particles:
        """Systematic resampling."""
        count = len(log_weights)
        levels = (torch.arange(count, dtype=torch.float64) + self.rng.random()) / count
        indices = torch.searchsorted(log_weights.softmax(dim=0).cumsum(dim=0), levels).clamp_max(count - 1)
        return Particles(*(field[..., indices] for field in particles))

    def _sample_normal(self, *shape: int) -> Tensor:
        return torch.from_numpy(self.rng.standard_normal(shape))


def _tabulate_cue_likelihood(fit: FitResult) -> Tensor:
    """log p(cues | choices, h), with a row for each distinct stimulus and a column for each h of `LATENT_GRID`."""
    table = torch.zeros(len(fit.data.distinct), len(LATENT_GRID), dtype=torch.float64)
    latents = torch.from_numpy(np.interp(LATENT_GRID, fit.likelihood.compute_log_odds(LATENT_GRID), LATENT_GRID))
    for rows in torch.arange(len(fit.data)).split(CHUNK_SIZE):
        responses = fit.data.responses.select_rows(rows)
        joint, choices = (
            fit.likelihood.log_prob(latents[:, None], each) for each in (responses, responses.keep_values())
        )
        table.index_add_(0, fit.data.rows[rows], (joint - choices).T)
    return table
