"""The sections of an experiment file, each valid on its own. `Experiment` checks them against each other."""

from typing import Annotated, Literal

from pydantic import Field

from rtgp.design.response_types import Choice
from rtgp.design.types import Count, FrozenModel, Number, PositiveNumber, Stimulus, restrict_to

MAX_TRIALS = 50_000
Fraction = Annotated[Number, Field(gt=0, lt=1)]
Stimuli = Annotated[list[Stimulus], Field(max_length=1000)]
GOAL_KINDS = {"threshold": True, "psychometric": True, "optimum": False, "explore": False}
"""Each value of `goal.kind`, and whether that goal reads a threshold. `goals.registry` holds the goals themselves."""
GoalKind = Annotated[str, *restrict_to(GOAL_KINDS)]


class GoalSettings(FrozenModel):
    kind: GoalKind | None = None
    """By default `threshold` where there is a target, as for a choice about one stimulus; else `optimum`."""
    probability: Fraction | None = None
    """The threshold's target; by default halfway between chance and 1."""
    level: Number | None = None
    """For ratings and continuous responses: the mean response whose level set is the threshold."""
    intensity: str | None = None
    """A parameter along which the probability rises, or falls."""
    direction: Literal["increasing", "decreasing"] = "increasing"
    """Of the probability along `intensity`."""
    acquisition: Literal["lookahead", "choice_lookahead", "straddle", "sobol"] = "lookahead"
    """How trials are chosen. All but `lookahead` are baselines."""

    @property
    def sign(self) -> int:
        return 1 if self.direction == "increasing" else -1


class Stop(FrozenModel):
    max_trials: Annotated[Count, Field(ge=1, le=MAX_TRIALS)] = 100
    """Counts every finished trial but practice."""
    max_minutes: PositiveNumber | None = None
    precision: Fraction | None = None
    """Stop once the answer's 95% interval spans no more than this fraction of the range."""
    min_trials: Count = 30
    """Trials before `precision` may end a session."""


class Catch(FrozenModel):
    """Trials with a known right answer."""

    every: Annotated[Count, Field(ge=2)] = 10
    stimuli: Annotated[Stimuli, Field(min_length=1)]
    expected: Choice | Number | list[Choice | Number] | None = None
    """The right answer, or one for each stimulus; for choices by default 1, or `"a"`, the option listed as a."""
    tolerance: Annotated[Number, Field(ge=0)] | None = None
    """The largest difference from `expected` that is still right. Values need it; for ratings the default is 0."""


class Validation(FrozenModel):
    """Trials held out to test the model on."""

    every: Annotated[Count, Field(ge=2)] = 10
    stimuli: Stimuli = Field(default_factory=list)
    """By default, space-filling ones."""


class Schedule(FrozenModel):
    """The trials that the model does not choose."""

    practice: Stimuli = Field(default_factory=list)
    opening: Stimuli = Field(default_factory=list)
    """Fixed first trials, which are fitted."""
    initial_trials: Annotated[Count, Field(le=MAX_TRIALS)] = 10
    """Fitted trials before the model takes over. Space-filling ones make up what is missing."""
    block_size: Annotated[Count, Field(ge=1, le=MAX_TRIALS)] | None = None
    """Trials between breaks, except practice."""
    balance: Annotated[list[str], Field(max_length=8)] = Field(default_factory=list)
    """Parameters whose categories or listed values come equally often in each block."""
    catch: Catch | None = None
    validation: Validation | None = None


class GPSettings(FrozenModel):
    """Alternatives to the defaults, for reproducing Shvartsman et al. (2024)."""

    link: Literal["logit", "probit"] = "logit"
    kernel: Literal["matern", "rbf"] = "matern"
    priors: Literal["default", "paper"] = "default"
    inference: Literal["ep", "variational"] = "ep"
