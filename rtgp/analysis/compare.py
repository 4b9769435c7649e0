"""Choosing a model by cross-validation."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray
from pydantic import ValidationError
from tqdm import tqdm

from rtgp.analysis.predictions import PredictedAnswers
from rtgp.design.errors import FieldError, extract_field_errors
from rtgp.design.experiment import Experiment
from rtgp.design.model_traits import MODEL_TRAITS
from rtgp.design.tables import parse_trial_table
from rtgp.design.trials import Trial
from rtgp.likelihoods.responses import Task
from rtgp.models.engine import FitResult
from rtgp.models.posterior import Posterior
from rtgp.models.registry import fit_ensemble
from rtgp.models.specification import ModelSpec

Rows = NDArray[np.int64]
type FitCaches = dict[Task, dict[type, FitResult]]
"""The fits of one training set, by the task and the type of their likelihood."""


def compare(
    experiment: Experiment,
    table: pd.DataFrame,
    models: Sequence[str] | None = None,
    *,
    folds: int = 5,
    seed: int = 0,
    jobs: int = 1,
    progress: bool = False,
) -> pd.DataFrame:
    """Score each model on answers that it was not fitted to, and list the best log loss first.

    By default the models are all that suit the experiment. They share the folds, so `log_loss_gap`, the distance from
    the best, has a much smaller standard error than the scores. Each `participant` is fitted apart. The fits
    run in `jobs` processes, which changes no score.
    """
    experiment = Experiment.coerce(experiment)
    if not isinstance(folds, int | np.integer) or folds < 2:
        raise FieldError(("folds",), f"must be a whole number, 2 or more; got {folds!r}")
    if jobs < 1:
        raise FieldError(("jobs",), f"must be at least 1, got {jobs}")
    variants = _create_variants(experiment, models)
    splits = list(_split_folds(experiment, table, folds, np.random.default_rng(seed)))
    parallel = Parallel(min(jobs, len(splits)), return_as="generator", batch_size=1)
    results = parallel(delayed(_score_fold)(variants, *split) for split in splits)
    by_fold = list(tqdm(results, "Cross-validating", len(splits), unit="fold", disable=not progress))
    return _rank_models(
        {each.model: pd.concat([fold[each.model] for fold in by_fold], ignore_index=True) for each in variants}
    )


def compute_held_out_losses(
    experiment: Experiment,
    trials: list[Trial],
    training: Rows,
    testing: Rows,
    caches: FitCaches | None = None,
) -> pd.DataFrame:
    """Fit the `training` rows, and give the losses of each `testing` row, whose time and confidence are not used."""
    spec, training_trials = ModelSpec.from_experiment(experiment), [trials[row] for row in np.sort(training)]
    data = spec.encode_trials(training_trials)
    cache = None if caches is None else caches.setdefault(spec.create_task(data.responses), {})
    posterior = Posterior(spec, training_trials, fit_ensemble(spec, data, cache))
    return PredictedAnswers(posterior, [trials[row] for row in testing]).compute_losses()


def _score_fold(
    variants: list[Experiment], trials: list[Trial], training: Rows, testing: Rows
) -> dict[str, pd.DataFrame]:
    """By model. The members of `auto` are also models of their own, and are fitted once."""
    caches: FitCaches = {}
    return {each.model: compute_held_out_losses(each, trials, training, testing, caches) for each in variants}


def _create_variants(experiment: Experiment, models: Sequence[str] | None) -> list[Experiment]:
    """The experiment with each model in turn."""
    if models is not None:
        names = [models] if isinstance(models, str) else dict.fromkeys(models)
        if not names:
            raise FieldError(("models",), "name at least one")
        return [_replace_model(experiment, name) for name in names]
    suitable = []
    for name in list(MODEL_TRAITS):
        with suppress(FieldError):
            suitable.append(_replace_model(experiment, name))
    return suitable


def _replace_model(experiment: Experiment, model: str) -> Experiment:
    try:
        return experiment.replace(model=model, population_prior=False)
    except ValidationError as error:
        raise FieldError(("models", model), extract_field_errors(error)[0].problem) from None


def _split_folds(
    experiment: Experiment, table: pd.DataFrame, folds: int, rng: np.random.Generator
) -> Iterator[tuple[list[Trial], Rows, Rows]]:
    """Each person's data with its training and testing rows. Timeouts have no answer to test, so they always train."""
    has_participants = "participant" in table and not table.empty
    for participant, rows in (
        table.groupby("participant", dropna=False, observed=True) if has_participants else [("", table)]
    ):
        trials = [trial for trial in parse_trial_table(experiment, rows) if trial.fitted]
        answered = np.flatnonzero([trial.outcome == "answered" for trial in trials])
        if len(answered) < folds:
            subject = f"participant {participant}" if has_participants else "the table"
            raise FieldError(("folds",), f"{folds} is more than the {len(answered)} answered trials of {subject}")
        for testing in np.array_split(rng.permutation(answered), folds):
            yield trials, np.setdiff1d(np.arange(len(trials)), testing), testing


def _rank_models(losses: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Means and their standard errors over the held-out trials."""
    order = sorted(losses, key=lambda model: losses[model]["log_loss"].mean())
    rows = []
    for model in order:
        each = losses[model].assign(log_loss_gap=losses[model]["log_loss"] - losses[order[0]]["log_loss"])
        row: dict[str, object] = {"model": model}
        for score in each:
            row |= {str(score): each[score].mean(), f"{score}_se": each[score].sem()}
        rows.append({**row, "trials": len(each)})
    return pd.DataFrame(rows)
