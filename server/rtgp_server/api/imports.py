"""Routes that import trials."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter
from fastapi.exceptions import RequestValidationError
from pydantic import AfterValidator, AwareDatetime, Field, SkipValidation, StrictBool, ValidationError
from starlette.concurrency import run_in_threadpool

from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.sections import MAX_TRIALS
from rtgp.design.trials import Duration, Source
from rtgp.design.types import FrozenModel, Label, Number, Stimulus, WholeNumber
from rtgp.session.log import EndReason
from rtgp_server.api.dependencies import ResearcherSessionDep, ServicesDep
from rtgp_server.api.limits import MAX_IMPORTED_TRIALS
from rtgp_server.api.schemas import Reply, SentResponse
from rtgp_server.storage import imports
from rtgp_server.storage.imports import create_imported_row
from rtgp_server.storage.sessions import get_session_definition

router = APIRouter(tags=["imports"])


UtcTime = Annotated[
    AwareDatetime,
    Field(gt=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9999, 1, 1, tzinfo=UTC)),
    AfterValidator(lambda time: time.astimezone(UTC)),
]
_PROPOSAL_FIELDS = ("proposed_at", "answered_at", "trials_seen", "probability", "compute_s")


class ImportedTrial(SentResponse):
    stimulus: Stimulus
    source: Source = "imported"
    """Practice, catch and validation trials stay out of the fit."""
    target: WholeNumber | None = None
    """With `alternatives`: the position that held the target, counted from 0."""
    excluded: StrictBool = False
    exclusion_reason: Label = "excluded before import"
    """Stored if `excluded` is true."""
    proposed_at: UtcTime | None = None
    """This and the following fields are those of a logged trial, for one that comes from an export."""
    answered_at: UtcTime | None = None
    trials_seen: Annotated[int, Field(ge=0, le=MAX_TRIALS)] | None = None
    probability: Number | None = None
    compute_s: Duration | None = None

    def create_row(self, experiment: Experiment) -> dict[str, Any]:
        """Validate the trial against `experiment`, and return its database row."""
        if experiment.response_type.field_name == "choice" and not 0 <= (self.probability or 0) <= 1:
            raise FieldError(("probability",), f"must be from 0 to 1, got {self.probability}")
        reason = self.exclusion_reason if self.excluded else None
        row = create_imported_row(experiment, self.stimulus, self, self.source, reason, self.target)
        return row | {name: getattr(self, name) for name in _PROPOSAL_FIELDS}


class Import(FrozenModel):
    trials: Annotated[list[ImportedTrial], Field(max_length=MAX_IMPORTED_TRIALS, fail_fast=True)]
    finish: StrictBool = False
    """End the session, so that it counts towards the population prior."""
    end_reason: EndReason | None = None
    """End the session for this reason, as an export gives it."""

    def get_end_reason(self) -> EndReason | None:
        return self.end_reason or ("stopped" if self.finish else None)

    def create_rows(self, experiment: Experiment) -> list[dict[str, Any]]:
        rows = []
        for index, trial in enumerate(self.trials):
            try:
                rows.append(trial.create_row(experiment))
            except FieldError as error:
                raise error.with_path_prefix("trials", index) from None
        return rows


class Imported(Reply):
    imported: int
    first_index: int


@router.post("/v1/sessions/{session_id}/trials", status_code=201)
async def import_trials(server: ServicesDep, session: ResearcherSessionDep, body: SkipValidation[Import]) -> Imported:
    """Add trials that were collected elsewhere, all or none."""
    batch = await run_in_threadpool(_validate_import, body)
    experiment = await run_in_threadpool(get_session_definition, server.database, session)
    rows = await run_in_threadpool(batch.create_rows, experiment)
    session = await run_in_threadpool(imports.import_trials, server.database, session, rows, batch.get_end_reason())
    if session.end_reason:
        await server.refresh_results(session.experiment_id)
    return Imported(imported=len(rows), first_index=session.next_index - len(rows))


def _validate_import(body: object) -> Import:
    """FastAPI would validate it on the event loop, which a large import would block for all participants."""
    try:
        return Import.model_validate(body)
    except ValidationError as error:
        errors = [{**each, "loc": ("body", *each["loc"])} for each in error.errors()]
        raise RequestValidationError(errors, body=body) from None
