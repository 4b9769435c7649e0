"""Routes for a session's predictions and estimate. None of them changes the session."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool

from rtgp.design.errors import FieldError
from rtgp.design.results import Estimate
from rtgp.design.space import Space
from rtgp.design.types import Stimulus
from rtgp_server.api.dependencies import EstimateSessionDep, ResearcherSessionDep, ServicesDep
from rtgp_server.api.schemas import Predictions, Stimuli
from rtgp_server.storage.history import load_history
from rtgp_server.workers.registry import Job

router = APIRouter(tags=["results"])
ProbabilityQuery = Annotated[float | None, Query(gt=0, lt=1, description="The threshold's target")]
LevelQuery = Annotated[float | None, Query(allow_inf_nan=False, description="The same, as a rating or a value")]
_JSON_OBJECT = TypeAdapter(dict[str, Any])


@router.post("/v1/sessions/{session_id}/predictions", response_model=Predictions)
async def predict_responses(server: ServicesDep, session: ResearcherSessionDep, batch: Stimuli) -> Response:
    """The predicted response to each stimulus, with its 95% interval."""
    history = await run_in_threadpool(load_history, server.database, session)
    stimuli = await run_in_threadpool(_validate_stimuli, history.experiment.space, batch.stimuli)
    predictions_json = "[]"
    if stimuli:
        predictions_json = await server.analysis_pool.run_job(Job.PREDICT, history, stimuli, affinity_key=session.id)
    return Response(f'{{"predictions":{predictions_json}}}', media_type="application/json")


def _validate_stimuli(space: Space, stimuli: list[Stimulus]) -> list[Stimulus]:
    validated = []
    for index, stimulus in enumerate(stimuli):
        try:
            validated.append(space.validate_stimulus(stimulus))
        except FieldError as error:
            raise error.with_path_prefix("stimuli", index) from None
    return validated


@router.get("/v1/sessions/{session_id}/estimate")
async def get_estimate(
    server: ServicesDep,
    session: EstimateSessionDep,
    context: Annotated[str | None, Query(description='Other parameters as JSON, such as {"frequency": 4}')] = None,
    along: Annotated[str | None, Query(description="The parameter to read a threshold along")] = None,
    probability: ProbabilityQuery = None,
    level: LevelQuery = None,
    corrected: Annotated[bool, Query(description="Scale the curve between its asymptotes first")] = False,
) -> Estimate:
    """The goal's answer, with 95% intervals, in the experiment's units."""
    try:
        context_values = _JSON_OBJECT.validate_json(context) if context else None
    except ValidationError:
        raise FieldError(("context",), 'must be a JSON object, such as {"frequency": 4}') from None
    history = await run_in_threadpool(load_history, server.database, session)
    result: Estimate = await server.analysis_pool.run_job(
        Job.ESTIMATE, history, context_values, along, probability, level, corrected, affinity_key=session.id
    )
    return result
