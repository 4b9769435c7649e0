"""The request and response bodies that are not types of the library or of storage."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SkipValidation,
    StrictBool,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from rtgp.design.errors import FieldError
from rtgp.design.sections import MAX_TRIALS
from rtgp.design.trials import Response, Source
from rtgp.design.types import Count, FrozenModel, Label, Number, Stimulus
from rtgp.session.log import Amendment, EndReason, LoggedTrial
from rtgp_server.api.limits import MAX_METADATA_BYTES, MAX_METADATA_DEPTH, MAX_PREDICTED_STIMULI
from rtgp_server.storage.experiments import StoredExperiment
from rtgp_server.storage.people import Person
from rtgp_server.storage.sessions import StoredSession
from rtgp_server.storage.trials import ReceivedProposal


def _check_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    try:
        size = len(json.dumps(metadata, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode())
    except ValueError:
        raise ValueError("contains NaN or infinity, which JSON cannot represent; send null") from None
    if size > MAX_METADATA_BYTES:
        raise ValueError(f"takes {size} bytes, and the limit is {MAX_METADATA_BYTES}")
    if _get_depth(metadata) > MAX_METADATA_DEPTH:
        raise ValueError(f"is nested more than {MAX_METADATA_DEPTH} deep")
    return metadata


def _get_depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_get_depth, value.values() if isinstance(value, dict) else value), default=0)


Metadata = Annotated[dict[str, Any], AfterValidator(_check_metadata)]


class ExperimentChange(FrozenModel):
    closed: StrictBool
    """A closed experiment takes no new sessions. Running ones carry on."""


class NewClone(FrozenModel):
    name: Label | None = None


class WiderBounds(FrozenModel):
    parameter: Label
    low: Number | None = None
    high: Number | None = None


class Enrolment(FrozenModel):
    participant: Label
    group: Label | None = None
    conditions: list[Label] = Field(default=[], max_length=100)
    """The condition of each visit, in order."""
    replace: StrictBool = False
    """Give an enrolled person a new link, which revokes the old one."""


class Extension(FrozenModel):
    max_trials: Annotated[Count, Field(le=MAX_TRIALS)]
    """The new total, which replaces all of the session's stopping rules."""


class NewSession(FrozenModel):
    participant: Label | None = None
    """Required, except with a personal token, which ignores it."""
    group: Label | None = None
    condition: Label | None = None
    assign: StrictBool = True
    """False, with a key: the trials come from elsewhere, so assign no group or condition, and fit no visit's prior."""
    anonymous: StrictBool = False
    """True, with a key: keep the session apart from the person who has this name."""
    seed: Annotated[Count, Field(lt=2**63)] | None = None
    secret: Annotated[Label, Field(min_length=16)] | None = None
    """Random text that the client makes and keeps. Sending it again returns the same session and token."""
    metadata: Metadata = Field(default_factory=dict)


class SentResponse(Response):
    metadata: Metadata = Field(default_factory=dict)

    @field_validator("rating", "value", "confidence", "selected", mode="wrap")
    @classmethod
    def _defer_type_error(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        """`create_trial` rejects a fraction or text too, and knows the values that the experiment allows."""
        try:
            return validate(value)
        except ValidationError:
            return value if isinstance(value, float) else str(value)


class ResponseBody(SentResponse):
    proposal: ReceivedProposal | None = None
    """The trial as the client received it. With it, a response is stored even if a restore has lost that trial."""


class NextRequest(FrozenModel):
    index: Count | None = None
    response: ResponseBody | None = None
    """To trial `index`. It is committed before the next trial is proposed."""
    fixed: SkipValidation[dict[str, Any] | None] = None  # validated after `response` is committed
    """Values to hold for the next trial. The other parameters are still chosen adaptively."""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if (self.index is None) != (self.response is None):
            raise FieldError(
                ("index" if self.index is None else "response",), "missing; index and response go together"
            )
        return self


class NewExclusion(FrozenModel):
    reason: Label


class Stimuli(FrozenModel):
    stimuli: Annotated[list[Stimulus], Field(max_length=MAX_PREDICTED_STIMULI, fail_fast=True)]


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Experiments(Reply):
    experiments: list[StoredExperiment]


class Sessions(Reply):
    sessions: list[StoredSession]


class StartedSession(Reply):
    id: str
    token: str
    group: str | None = None
    condition: str | None = None
    """Each is present only if the session has one."""


class PersonalLink(Reply):
    token: str
    link: str


class People(Reply):
    participants: list[Person]


class Excluded(Reply):
    updated_sessions: int


class ExperimentKey(Reply):
    key: str


class Amendments(Reply):
    amendments: list[Amendment]


class Progress(Reply):
    trials_done: int
    """Finished trials except practice."""
    max_trials: int


class NextTrial(Progress):
    done: Literal[False]
    index: int
    stimulus: Stimulus
    source: Source
    target: int | None = Field(default=None, exclude_if=lambda target: target is None)
    """Only with `alternatives`: the position at which to show the target, counted from 0."""
    trials_seen: int
    """The responses that this proposal's model had seen."""
    timeout_s: float | None
    block: int
    """From 0. When it changes, offer a break before showing the trial."""


class Finished(Progress):
    done: Literal[True]
    reason: EndReason
    completion_url: str | None
    show_estimate: bool
    """Whether the session's token may read its estimate."""


class Stored(Reply):
    index: int
    """The index of the trial that holds the response."""


class Deleted(Reply):
    deleted_sessions: int


class Trials(Reply):
    trials: list[LoggedTrial]


class Prediction(Reply):
    """The columns of `predict`, which depend on the task. These are among them for two choices."""

    model_config = ConfigDict(extra="allow")

    probability: float | None = None
    """The probability of choice 1, or "a"."""
    probability_low: float | None = None
    probability_high: float | None = None
    probability_sd: float | None = None
    log_odds: float | None = None
    log_odds_sd: float | None = None
    rt_s: float | None = None
    """The predicted median response time, if the model has one."""


class Predictions(Reply):
    predictions: list[Prediction]


class Health(Reply):
    status: Literal["ok"]
    version: str
