"""Routes for trials."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BeforeValidator

from rtgp.design.errors import FieldError, prefix_field_errors
from rtgp.design.region import has_values, validate_fixed_values
from rtgp.session.blocks import get_block
from rtgp.session.log import LoggedTrial
from rtgp_server.api.dependencies import ParticipantSessionDep, ResearcherSessionDep, ServicesDep, StaffSessionDep
from rtgp_server.api.schemas import Finished, NewExclusion, NextRequest, NextTrial, ResponseBody, Stored, Trials
from rtgp_server.api.unknown_inputs import drop_empty_body
from rtgp_server.errors import FixedConflictError, InvalidFixedError
from rtgp_server.storage import trials
from rtgp_server.storage.history import iterate_trials
from rtgp_server.storage.sessions import get_session_definition

router = APIRouter(tags=["trials"])


@router.post("/v1/sessions/{session_id}/next")
async def get_next_trial(
    server: ServicesDep,
    session: ParticipantSessionDep,
    body: Annotated[NextRequest | None, BeforeValidator(drop_empty_body)] = None,
) -> NextTrial | Finished:
    """The trial to show, which stays the same until it is answered; or the end of the session."""
    if body and body.response and body.index is not None:
        with prefix_field_errors("response"):
            stored = await trials.store_response(
                server.database, session, body.index, body.response, body.response.proposal
            )
        session = stored.session
    experiment = get_session_definition(server.database, session)  # cached, so it needs no thread
    try:
        has_fixed = body and body.fixed is not None and session.end_reason is None
        fixed = validate_fixed_values(experiment.space, body.fixed) if body and has_fixed else {}
        session, trial = await server.proposer.get_next_trial(session, fixed)
    except FieldError as error:
        raise InvalidFixedError(error) from None
    experiment = get_session_definition(server.database, session)  # it may have been extended
    if trial is None:
        assert session.end_reason
        await server.refresh_results(session.experiment_id)
        return Finished(
            done=True,
            reason=session.end_reason,
            completion_url=experiment.participants.completion_url,
            show_estimate=experiment.participants.show_estimate,
            trials_done=session.counted_trials,
            max_trials=experiment.stop.max_trials,
        )
    if not has_values(experiment.space, trial.stimulus, fixed):
        raise FixedConflictError(f"fixed = {fixed} differs from trial {trial.index}, which awaits its response")
    return NextTrial(
        done=False,
        index=trial.index,
        stimulus=trial.stimulus,
        source=trial.source,
        target=trial.target,
        trials_seen=trial.trials_seen or 0,
        timeout_s=experiment.timeout_s,
        block=get_block(experiment, session.counted_trials),
        trials_done=session.counted_trials,
        max_trials=experiment.stop.max_trials,
    )


@router.put("/v1/sessions/{session_id}/trials/{index}/response")
async def store_response(
    server: ServicesDep, session: ParticipantSessionDep, index: int, response: ResponseBody
) -> Stored:
    """Store a response. 200 means that it is on disk; the same again gets 200, and a different one 409."""
    stored = await trials.store_response(server.database, session, index, response, response.proposal)
    return Stored(index=stored.trial_index)


@router.get("/v1/sessions/{session_id}/trials")
def list_trials(server: ServicesDep, session: StaffSessionDep, start: Annotated[int, Query(ge=0)] = 0) -> Trials:
    """The trials from index `start` on. A pending one has no answer and no outcome."""
    return Trials(trials=list(iterate_trials(server.database, session, start)))


@router.put("/v1/sessions/{session_id}/trials/{index}/exclusion")
def exclude_trial(
    server: ServicesDep, session: ResearcherSessionDep, index: int, exclusion: NewExclusion
) -> LoggedTrial:
    """Exclude a trial from the fit from now on. It stays in the log."""
    return trials.set_exclusion(server.database, session.id, index, exclusion.reason)


@router.delete("/v1/sessions/{session_id}/trials/{index}/exclusion")
def include_trial(server: ServicesDep, session: ResearcherSessionDep, index: int) -> LoggedTrial:
    """Include an excluded trial in the fit again."""
    return trials.set_exclusion(server.database, session.id, index, None)
