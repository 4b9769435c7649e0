"""The inputs and outputs of a proposal. Nothing here imports torch."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import Field, FiniteFloat, ValidationError, model_validator

from rtgp.design.experiment import Experiment
from rtgp.design.population import PopulationPrior
from rtgp.design.response_types import OPTION_NAMES
from rtgp.design.trials import Source, Trial
from rtgp.design.types import FrozenModel, ParameterValues, Stimulus

MAX_NEW_TRIALS = 32
SITE_SIZES = tuple(4 * (count**2 + count) for count in range(1, len(OPTION_NAMES)))
"""The bytes of one trial's site, for each number of latents that a trial can have."""

Mode = Literal["full", "economy"]
"""The CPU time that a proposal may use. A server under load selects "economy", which refits and searches less."""


class MemberState(FrozenModel):
    hyperparameters: dict[str, FiniteFloat]
    """Raw values, by name."""
    sites: str
    """Base64 of little-endian float32: for each trial, its site's precision and precision times mean."""
    stale_trial_count: int = 0
    """Trials that were added in economy mode since the member's last full refit."""
    tuning_horizon: int = 0
    """Its hyperparameters had converged, and are not tuned again before this many trials."""


class WarmState(FrozenModel):
    """The starting point of the next fit. It is a cache, stored as JSON with each proposal."""

    version: Literal[2] = 2
    horizon: int
    """The number of trials that it has sites for. The next fit refits these, and then adds the rest."""
    turn: int = 0
    """The number of refits so far, which selects the member whose hyperparameters are tuned."""
    members: dict[str, MemberState] = Field(default_factory=dict)
    reserve: list[Stimulus] = Field(default_factory=list)
    """Lower-ranked stimuli of the last search, for fallback trials."""

    @model_validator(mode="before")
    @classmethod
    def _migrate_version_1(cls, fields: Any) -> Any:
        """Version 1 has hyperparameters without their names, so its members are fitted again."""
        is_version_1 = isinstance(fields, dict) and fields.get("version") == 1
        return {**fields, "version": 2, "members": {}} if is_version_1 else fields

    @model_validator(mode="after")
    def _validate_sites(self) -> Self:
        for name, member in self.members.items():
            size = len(base64.b64decode(member.sites))
            if size not in (site_size * self.horizon for site_size in SITE_SIZES):
                raise ValueError(f"the sites of {name!r} have {size} bytes, and horizon is {self.horizon}")
        return self


def parse_warm_state(text: str | None) -> WarmState | None:
    """A stored state; None if it is missing or unreadable, so that the next fit recomputes it."""
    try:
        return WarmState.model_validate_json(text or "")
    except ValidationError:
        return None


@dataclass(frozen=True)
class History:
    """Everything that a proposal depends on."""

    experiment: Experiment
    trials: Sequence[Trial]
    """The finished trials in order, with practice and excluded ones. The next trial's index is their number."""
    seed: int
    state: WarmState | None = None
    population: PopulationPrior | None = None
    elapsed_s: float = 0.0
    """Time since the first trial was proposed, except breaks. It can end a session, and changes no proposal."""
    fixed: ParameterValues = field(default_factory=dict)
    """Values that the client holds for the next trial, from `validate_fixed_values`."""
    mode: Mode = "full"

    @property
    def warm_state(self) -> WarmState:
        """The state to fit from: a cold one at first, and after a large import."""
        if self.state is None or not 0 <= len(self.trials) - self.state.horizon <= MAX_NEW_TRIALS:
            return WarmState(horizon=len(self.trials))
        return self.state


@dataclass(frozen=True)
class Proposal:
    index: int
    stimulus: Stimulus
    source: Source
    state: WarmState | None = field(repr=False)
    """To be passed on in the next `History`."""
    trials_seen: int = 0
    """The responses that this proposal's model had seen."""
    probability: float | None = None
    """That model's probability of choice 1, or "a", for this stimulus."""
    block: int = 0
    target: int | None = None
    """With `alternatives`: the position at which to show the target, counted from 0."""
    mode: Mode = "full"
    """The `mode` of the history that a model chose this trial from, which replay needs."""


@dataclass(frozen=True)
class Done:
    reason: Literal["max_trials", "max_minutes", "precision", "no_threshold"]
