"""The posterior as draws. Every reported mean is their average, and every 95% interval their central 95%."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rtgp.design.parameters import Array
from rtgp.design.sampling import sample_space_filling_points
from rtgp.design.stimulus_layouts import SINGLE, StimulusLayout
from rtgp.design.trials import Trial
from rtgp.likelihoods.continuous import Continuous
from rtgp.likelihoods.link import Link
from rtgp.likelihoods.responses import Responses
from rtgp.models.base_prior import is_set
from rtgp.models.best_of.gp import SetGP
from rtgp.models.engine import Engine, FitResult
from rtgp.models.ensemble import Ensemble, Member
from rtgp.models.gp import SiteGP
from rtgp.models.sampler import Sampler
from rtgp.models.sites import CHUNK_SIZE, TrainingData
from rtgp.models.specification import ModelSpec
from rtgp.models.threads import use_one_thread

DRAW_COUNT = 1024
MIN_MEMBER_WEIGHT = 0.05
PARTICLE_COUNTS = (64, 256)
MAX_PARTICLE_STIMULI = 100_000
"""Particles times distinct stimuli. Many trials make the site posterior nearly exact, so fewer particles suffice."""
TAIL_PROBABILITY = 0.025


def summarize_draws(draws: Tensor) -> tuple[Array, Array, Array]:
    """The mean and the ends of the 95% interval of `n x S` draws. A very skewed interval is extended to its mean."""
    mean = draws.mean(dim=-1).numpy()
    low, high = np.quantile(draws.numpy(), [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY], axis=-1)
    return mean, np.minimum(low, mean), np.maximum(high, mean)


class MemberDraws(ABC):
    """`S` draws of one member. A draw's latent is that of `gp`, plus Kxz times its column of `weights` (`m x S`)."""

    def __init__(self, gp: SiteGP, weights: Tensor, rng: np.random.Generator) -> None:
        self.gp = gp
        self.link = gp.link
        self.weights = weights
        self.count = weights.shape[1]
        # Normal quantiles in random order, which have less Monte Carlo error than normal draws.
        self.noise = torch.special.ndtri(torch.from_numpy((rng.permutation(self.count) + 0.5) / self.count))

    @abstractmethod
    def compute_log_odds(self, latents: Tensor) -> Tensor:
        """From `n x S` latents to the log-odds of the curve between its asymptotes."""

    @abstractmethod
    def compute_responses(self, latents: Tensor) -> Tensor:
        """From `n x S` latents to mean responses."""

    def compute_probabilities(self, latents: Tensor) -> Tensor:
        """From `n x S` latents to the `K x n x S` probabilities of the `K` answers, under the member's own link."""
        likelihood = self.link.likelihood
        values = likelihood.enumerate_values()[:, None]
        return torch.stack([likelihood.log_prob(latents, Responses.from_values(each)).exp() for each in values])

    def compute_response_variance(self, latents: Tensor) -> Tensor:
        """From `n x S` latents to the variances of a continuous response."""
        assert isinstance(self.link.likelihood, Continuous)
        return self.link.likelihood.compute_response_variance(latents)

    def sample_marginals(
        self, points: Tensor, layout: StimulusLayout | None, reference: Tensor | None = None
    ) -> Tensor:
        """`n x S` latents, less their mean over `reference`. Each row is exact, whatever the other points are."""
        if layout is None and isinstance(self.gp, SetGP):
            return self.sample_margins(points)[0]
        latent = self.gp.compute_latent_posterior(points, layout)
        mean, cross, variance = latent.mean, latent.cross, latent.variance
        if reference is not None:
            average = self.gp.compute_latent_posterior(reference, layout)
            mean, cross = mean - average.mean.mean(), cross - average.cross.mean(dim=0)
            variance = variance - 2 * latent.compute_covariance(average).mean(dim=1)
            variance = (variance + average.compute_covariance(average).mean()).clamp_min(0)
        return torch.addmm(mean[:, None], cross, self.weights).addr_(variance.sqrt(), self.noise)

    def sample_margins(self, points: Tensor) -> Tensor:
        """`k x n x S` latents of the options of `n` sets. `compute_responses` maps each to its probability."""
        assert isinstance(self.gp, SetGP)
        return self.gp.sample_margins(points, self.count)

    def sample_functions(self, points: Tensor, layout: StimulusLayout | None) -> Tensor:
        """`n x S` latents whose columns are joint draws. The cost is cubic in `n`."""
        latent = self.gp.compute_latent_posterior(points, layout)
        # The covariance is singular, and rounding leaves it slightly indefinite, so it has no Cholesky factor.
        eigenvalues, vectors = torch.linalg.eigh(latent.compute_covariance(latent))
        root = (vectors * eigenvalues.clamp_min(0).sqrt()) @ vectors.T
        noise = torch.from_numpy(np.random.default_rng(self.count).standard_normal((len(points), self.count)))
        draws: Tensor = latent.mean[:, None] + latent.cross @ self.weights + root @ noise
        return draws


class GaussianDraws(MemberDraws):
    """The site posterior under the member's own likelihood, whose hyperparameters have a Laplace approximation."""

    def __init__(self, gp: SiteGP, fit: FitResult | None, count: int, rng: np.random.Generator) -> None:
        super().__init__(gp, torch.zeros(len(gp.datapoints), count, dtype=torch.float64), rng)
        likelihood = gp.link.likelihood
        if fit is not None:
            _, information = Engine().compute_fisher_terms(likelihood, fit)
            z_scores = torch.linalg.cholesky(information.inverse()) @ torch.from_numpy(
                rng.standard_normal((len(information), count))
            )
            likelihood = likelihood.with_raw(likelihood.raw[:, None] + likelihood.hyperprior.scale[:, None] * z_scores)
        self.link = Link(likelihood, gp.link.slope, gp.link.minimum)

    def compute_log_odds(self, latents: Tensor) -> Tensor:
        return self.link.compute_log_odds(latents)

    def compute_responses(self, latents: Tensor) -> Tensor:
        return self.link.compute_response(latents)


class PsychometricDraws(MemberDraws):
    """Draws of the exact posterior, with the slope and both asymptotes uncertain."""

    def __init__(self, sampler: Sampler, link: Link, count: int, rng: np.random.Generator) -> None:
        basis, (fewest, most) = sampler.posterior.basis, PARTICLE_COUNTS
        particle_count = min(most * count // DRAW_COUNT, MAX_PARTICLE_STIMULI // (len(basis.mean) + 1))
        self.samples = sampler.sample_posterior(max(particle_count, fewest), count)
        # Given the inducing points, what remains is the prior conditioned on them.
        reduction = torch.cholesky_inverse(basis.root)
        conditioned = SiteGP(
            basis.prior, link, basis.inducing_points, torch.zeros_like(reduction.diagonal()), reduction
        )
        super().__init__(conditioned, self.samples.weights, rng)

    def compute_log_odds(self, latents: Tensor) -> Tensor:
        return (self.gp.link.likelihood.compute_log_odds(latents) + self.samples.offset).mul_(self.samples.scale)

    def compute_responses(self, latents: Tensor) -> Tensor:
        return self.samples.curves.compute_probability(self.compute_log_odds(latents))


class Posterior:
    """The mixture of an ensemble's members, sampled on first use. Results have `n` rows and a column for each draw."""

    def __init__(
        self, spec: ModelSpec, trials: Sequence[Trial], ensemble: Ensemble, draw_count: int = DRAW_COUNT
    ) -> None:
        self.spec = spec
        self.trials = trials
        self.ensemble = ensemble
        self.draw_count = draw_count

    @cached_property
    @use_one_thread()
    @torch.no_grad()
    def members(self) -> list[MemberDraws]:
        data, rng = self.spec.encode_trials(self.trials), np.random.default_rng(0)
        members = [member for member in self.ensemble if member.weight >= MIN_MEMBER_WEIGHT]
        total_weight = sum(member.weight for member in members)
        return [
            self._sample_member(each, data, round(self.draw_count * each.weight / total_weight), rng)
            for each in members
        ]

    @property
    def asymptotes(self) -> Tensor:
        """`2 x S`: the lower and the upper one."""
        limits = torch.tensor([[-1e3], [1e3]], dtype=torch.float64)
        return torch.cat([each.compute_responses(limits.expand(2, each.count)) for each in self.members], dim=1)

    def sample_responses(self, points: Tensor) -> Tensor:
        """Mean responses at `n x kd` stimuli: for two choices, the probability of choice 1."""
        return torch.cat([each.compute_responses(each.sample_marginals(points, None)) for each in self.members], dim=1)

    def sample_log_odds(self, points: Tensor) -> Tensor:
        return torch.cat([each.compute_log_odds(each.sample_marginals(points, None)) for each in self.members], dim=1)

    def sample_utilities(self, settings: Tensor) -> Tensor:
        """The log-odds at `n x d` settings. Comparisons fix them only up to a constant, so their mean is set to 0."""
        space = self.spec.space
        if not space.layout.is_comparison:
            return self.sample_log_odds(settings)
        reference = torch.from_numpy(sample_space_filling_points(space, 128, seed=0))
        latents = [(each, each.sample_marginals(settings, SINGLE, reference)) for each in self.members]
        return torch.cat([each.compute_log_odds(x) - each.compute_log_odds(0 * x[:1]) for each, x in latents], dim=1)

    def sample_functions(self, settings: Tensor) -> Tensor:
        """Joint draws of the log-odds at a few hundred settings at most; for comparisons, up to a constant."""
        return torch.cat(
            [each.compute_log_odds(each.sample_functions(settings, SINGLE)) for each in self.members], dim=1
        )

    def compute_mean_responses(self, points: Tensor) -> Array:
        return torch.cat([self.sample_responses(chunk).mean(dim=1) for chunk in points.split(CHUNK_SIZE)]).numpy()

    def compute_log_densities(self, points: Tensor, values: Tensor) -> Array:
        """The log predictive density of a continuous response at each of `n` stimuli."""
        responses = Responses.from_values(values)._replace(value=values[:, None], answered=torch.tensor(True))
        draws = [each.link.likelihood.log_prob(each.sample_marginals(points, None), responses) for each in self.members]
        log_densities = torch.cat(draws, dim=1)
        return (log_densities.logsumexp(dim=1) - math.log(log_densities.shape[1])).numpy()

    def summarize_responses(self, points: Tensor) -> dict[str, Array]:
        """The columns of `FittedModel.predict`, in bounded memory."""
        summarize = self._summarize_options if is_set(self.spec.space.layout) else self._summarize_chunk
        chunks = [summarize(chunk) for chunk in points.split(CHUNK_SIZE)]
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def summarize_utilities(self, settings: Tensor) -> dict[str, Array]:
        """The columns of `FittedModel.utility`, in bounded memory."""
        chunks = [summarize_draws(self.sample_utilities(chunk)) for chunk in settings.split(CHUNK_SIZE)]
        return dict(zip(("utility", "utility_low", "utility_high"), np.hstack(chunks), strict=True))

    def _summarize_chunk(self, points: Tensor) -> dict[str, Array]:
        response_type = self.spec.response_type
        latents = [(each, each.sample_marginals(points, None)) for each in self.members]

        def sample_quantity(compute: Callable[[MemberDraws, Tensor], Tensor]) -> Tensor:
            return torch.cat([compute(each, latent) for each, latent in latents], dim=-1)

        responses = sample_quantity(lambda each, latent: each.compute_responses(latent))
        name = "probability" if response_type.field_name == "choice" else "mean"
        columns = dict(zip((name, f"{name}_low", f"{name}_high"), summarize_draws(responses), strict=True))
        columns[f"{name}_sd"] = responses.numpy().std(axis=1)
        if response_type.field_name == "choice":
            log_odds = sample_quantity(lambda each, latent: each.compute_log_odds(latent)).numpy()
            columns |= {"log_odds": log_odds.mean(axis=1), "log_odds_sd": log_odds.std(axis=1)}
        if not response_type.choices:
            noise_variance = sample_quantity(MemberDraws.compute_response_variance).mean(dim=1).numpy()
            columns["value_sd"] = np.sqrt(columns["mean_sd"] ** 2 + noise_variance)
        elif not response_type.is_binary:
            probabilities = sample_quantity(MemberDraws.compute_probabilities).mean(dim=-1).numpy()
            columns |= {
                f"probability_{choice}": probabilities[response_type.choices.index(choice)]
                for choice in sorted(response_type.choices)
            }
        return columns

    def _summarize_options(self, points: Tensor) -> dict[str, Array]:
        draws = torch.cat([each.compute_responses(each.sample_margins(points)) for each in self.members], dim=-1)
        return {
            f"probability_{slot}{suffix}": column
            for slot, probabilities in zip(self.spec.space.layout.slot_names, draws, strict=True)
            for suffix, column in zip(("", "_low", "_high"), summarize_draws(probabilities), strict=True)
        }

    def _sample_member(self, member: Member, data: TrainingData, count: int, rng: np.random.Generator) -> MemberDraws:
        gp, asymptotes = member.gp, self.spec.asymptote_prior
        if member.sites is None:
            return GaussianDraws(gp, None, count, rng)
        fit = self.spec.engine.fit_sites(gp.prior, gp.link.likelihood, data, member.sites, max_sweeps=0)
        if asymptotes is None:
            return GaussianDraws(gp, fit, count, rng)
        return PsychometricDraws(Sampler(fit, asymptotes, rng), gp.link, count, rng)
