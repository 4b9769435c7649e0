"""The utility of every item of a pool."""

from matplotlib.figure import FigureBase

from rtgp.design.results import Ranked
from rtgp.figures.style import BLUE, TEXT_COLOR, add_panels, escape_label

MAX_NAMED_ITEMS = 150
"""A longer ranking has ranks on its axis."""
LINE_HEIGHT_IN = 0.17


def compute_ranking_height_in(ranking: list[Ranked]) -> float:
    line_count = max((label.count("\n") + 1 for label in _format_labels(ranking)), default=0)
    return max(4.0, 1.2 + LINE_HEIGHT_IN * line_count * len(ranking))


def draw_ranking(figure: FigureBase, ranking: list[Ranked], label: str) -> None:
    (axes,), labels = add_panels(figure, 1), _format_labels(ranking)
    ranks, scale = range(1, len(ranking) + 1), 1 if labels else 0.3
    lows, highs = [each.utility_low for each in ranking], [each.utility_high for each in ranking]
    axes.hlines(ranks, lows, highs, color=BLUE, linewidth=1.4 * scale, alpha=0.7)
    axes.plot([each.utility for each in ranking], ranks, "o", color=BLUE, markersize=5 * scale)
    axes.set(xlabel=label, ylabel="" if labels else "Rank", ylim=(len(ranking) + 0.6, 0.4))
    if labels:
        axes.set_yticks(ranks, labels)
        right_axis = axes.secondary_yaxis("right")
        right_axis.set_ticks(ranks, [f"{each.probability_best:.0%}" for each in ranking], color=TEXT_COLOR, size=9)
        right_axis.set_ylabel("Probability of being the best", color=TEXT_COLOR, size=10)
        right_axis.tick_params(length=0)
        right_axis.spines["right"].set_visible(False)


def _format_labels(ranking: list[Ranked]) -> list[str]:
    return [escape_label(each.item, 60, lines=6) for each in ranking] if len(ranking) <= MAX_NAMED_ITEMS else []
