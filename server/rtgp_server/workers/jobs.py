"""The read-only jobs of the API. Only workers import this module, and with it torch."""

from rtgp.design.results import Estimate
from rtgp.design.types import ParameterValues, Stimulus
from rtgp.session.history import History
from rtgp.session.session import fit_session_model


def predict_as_json(history: History, stimuli: list[Stimulus]) -> str:
    """Return a JSON array. Serialization happens here, to keep it out of the web process."""
    return fit_session_model(history).predict(stimuli).to_json(orient="records", double_precision=15)


def compute_estimate(
    history: History,
    context: ParameterValues | None,
    along: str | None,
    probability: float | None = None,
    level: float | None = None,
    corrected: bool = False,
) -> Estimate:
    return fit_session_model(history).estimate(
        context, along, probability=probability, level=level, corrected=corrected
    )
