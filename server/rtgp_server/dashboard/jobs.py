"""The dashboard's rendering jobs. Only low-priority workers import this module, and with it torch and matplotlib."""

from rtgp.figures.report import render_report
from rtgp.figures.summary import summarize
from rtgp.session.history import History
from rtgp.session.session import fit_session_model


def render_results_json(
    history: History, waits_s: dict[int, float], probability: float | None, level: float | None
) -> str:
    """Serialization happens here, to keep it out of the web process."""
    summary = summarize(fit_session_model(history), waits_s, probability=probability, level=level)
    return summary.model_dump_json(include={"headline", "facts", "pictures", "tables", "methods"})


def render_report_html(
    history: History, waits_s: dict[int, float], probability: float | None, level: float | None, participant: str
) -> str:
    summary = summarize(fit_session_model(history), waits_s, probability=probability, level=level)
    return render_report({participant: summary})
