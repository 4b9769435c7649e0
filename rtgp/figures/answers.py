"""The answers themselves beside the fit: their shares, their distribution along the fitted response, and confidence."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rtgp.design.parameters import Array
from rtgp.figures.curves import bin_values
from rtgp.figures.style import BLUE, GREY, TEXT_COLOR, VERMILION, add_legend, add_panels, draw_points
from rtgp.figures.view import View

MAX_DRAWN_CATEGORIES = 7
"""A longer scale is drawn in this many groups of neighbouring levels."""


def draw_shares(figure: FigureBase, view: View) -> None:
    """The share of each answer, beside its mean fitted probability."""
    answers, response_type = view.model.predicted_answers, view.experiment.response_type
    order = np.argsort(response_type.choices)
    counts = np.bincount(answers.codes.astype(int), minlength=len(order))
    labels = [str(response_type.choices[code]) for code in order]
    expected = answers.distributions.mean(axis=0)[order]
    _draw_bars(figure, response_type.field_name.capitalize(), labels, counts[order].astype(float), expected, "Fit")


def draw_positions(figure: FigureBase, view: View) -> None:
    """The share of each selected position, beside that of the targets."""
    trials = [trial for trial in view.model.predicted_answers.trials if trial.selected is not None]
    count = view.experiment.alternatives or 0
    selected = np.array([trial.selected for trial in trials])[:, None] == np.arange(count)
    targets = [np.full(count, 1 / count) if each.target is None else np.arange(count) == each.target for each in trials]
    labels = list(map(str, range(count)))
    _draw_bars(figure, "Position selected", labels, selected.sum(axis=0), np.mean(targets, axis=0), "Share of targets")


def draw_distributions(figure: FigureBase, view: View) -> None:
    """Each category's observed and fitted probability, in bins of the fitted response."""
    residuals, (axes,) = view.model.residuals, add_panels(figure, 1)
    bins = _bin_fitted(residuals.fitted, bin_size=18)
    codes = np.arange(len(residuals.scores))
    parts = np.array_split(codes, min(len(codes), MAX_DRAWN_CATEGORIES))
    for part, color in zip(parts, colormaps["viridis"](np.linspace(0, 0.85, len(parts))), strict=True):
        observed, fitted = np.isin(residuals.categories, part), residuals.distributions[:, part].sum(axis=1)
        means = pd.DataFrame({"x": residuals.fitted, "observed": observed, "fitted": fitted}).groupby(bins).mean()
        label = " to ".join(dict.fromkeys(residuals.category_labels[code] for code in part[[0, -1]]))
        axes.plot(means.x, means.fitted, color=color, linewidth=2, marker="_" * (len(means) == 1), label=label)
        axes.plot(means.x, means.observed, "o", color=color, markersize=5, markeredgecolor="white", clip_on=False)
    if (tie_band := view.tie_band) is not None:
        # At the edge of the band, P(a) = 1/2 and P(b) = sigmoid(-2 band).
        edge = np.tanh(tie_band) / 2
        axes.axvspan(-edge, edge, color=GREY, alpha=0.12, linewidth=0, label=f"Tie band, ±{tie_band:.2g} log-odds")
    axes.set(xlabel=residuals.fitted_label, ylabel="Share of answers", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(figure, axes)


def draw_values(figure: FigureBase, view: View) -> None:
    """Each continuous response minus its fitted mean, against that mean."""
    answers, (axes,) = view.model.predicted_answers, add_panels(figure, 1)
    order = np.argsort(answers.columns["mean"])
    means, half_widths = answers.columns["mean"][order], 1.96 * answers.columns["value_sd"][order]
    limit = 2.5 * half_widths.max()
    axes.fill_between(means, -half_widths, half_widths, color=BLUE, alpha=0.16, lw=0, label="±1.96 fitted SDs")
    axes.axhline(0, color=BLUE, linewidth=1.2)
    draw_points(axes, means, answers.codes[order] - means, "Trial", (-limit, limit))
    axes.set(xlabel=view.model.residuals.fitted_label, ylabel="Value minus fitted mean")
    add_legend(figure, axes)


def draw_confidence(figure: FigureBase, view: View) -> None:
    """Mean confidence, with its 95% interval, in bins of the fitted probability of the answer that was given."""
    answers, (axes,) = view.model.predicted_answers, add_panels(figure, 1)
    codes, labels = answers.codes.astype(int), view.choice_labels
    table = pd.DataFrame(
        {
            "probability": answers.distributions[np.arange(len(codes)), codes],
            "confidence": np.array([trial.confidence for trial in answers.trials], dtype=float),
            "label": "Mean, with its 95% interval" if view.is_comparison else np.array(labels)[codes],
        }
    ).dropna()
    for label, rows in table.groupby("label"):
        groups = rows.groupby(_bin_fitted(rows.probability.to_numpy(), bin_size=12))
        means, errors = groups[["probability", "confidence"]].mean(), 1.96 * groups.confidence.sem()
        color = VERMILION if label == labels[0] else BLUE
        axes.plot(means.probability, means.confidence, "o-", color=color, markersize=5, linewidth=1.6, label=label)
        axes.vlines(means.probability, means.confidence - errors, means.confidence + errors, color=color, linewidth=1)
    axes.set(xlabel="Fitted probability of the answer given", xlim=(-0.02, 1.02))
    axes.set(ylabel="Confidence", ylim=(0.8, (view.experiment.confidence_levels or 1) + 0.2))
    axes.yaxis.set_major_locator(MaxNLocator(7, integer=True))
    add_legend(figure, axes)


def _bin_fitted(values: Array, bin_size: int) -> Array:
    """With few trials the bins are smaller, so that there are still about three."""
    return bin_values((values - values.min()) / (np.ptp(values) or 1), min(bin_size, max(len(values) // 3, 1)))


def _draw_bars(figure: FigureBase, name: str, labels: list[str], counts: Array, expected: Array, label: str) -> None:
    (axes,), positions = add_panels(figure, 1), np.arange(len(labels))
    axes.bar(positions, counts / counts.sum(), width=0.7, color=BLUE, alpha=0.55, label="Observed")
    axes.hlines(expected, positions - 0.42, positions + 0.42, color=TEXT_COLOR, linewidth=2, label=label)
    axes.set_xticks(positions, labels)
    axes.set(xlabel=name, ylabel="Share of answers")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_legend(figure, axes)
