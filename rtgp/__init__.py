"""Adaptive experiments that learn from choices and response times."""

# Lazy, so that the web process and `rtgp --help` never import torch.
lazy from rtgp.analysis.compare import compare
lazy from rtgp.analysis.conditions import summarize_conditions
lazy from rtgp.analysis.fitted import FittedModel, fit
lazy from rtgp.analysis.population import population_prior
lazy from rtgp.analysis.study import fit_study
lazy from rtgp.design.experiment import Experiment
lazy from rtgp.io.reading import read_trials
lazy from rtgp.planning.simulation import simulate
lazy from rtgp.session.session import Session

__version__ = "0.3.0"
__all__ = [
    "Experiment",
    "FittedModel",
    "Session",
    "compare",
    "fit",
    "fit_study",
    "population_prior",
    "read_trials",
    "simulate",
    "summarize_conditions",
]
