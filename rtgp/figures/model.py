"""The charts of a fitted model, and their layout."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from matplotlib.figure import Figure, FigureBase

from rtgp.figures import answers, curves, surfaces, timing
from rtgp.figures.convergence import draw_convergence
from rtgp.figures.layout import PanelLayout
from rtgp.figures.ranking import compute_ranking_height_in, draw_ranking
from rtgp.figures.residuals import draw_residuals
from rtgp.figures.style import GREY, add_title, count_columns, create_figure
from rtgp.figures.view import Model, View

WIDTH_IN, HEIGHT_IN = 5.6, 4.0


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    draw: Callable[[FigureBase], None]
    wide: bool = False
    """Whether it takes both columns of a page."""
    height_in: float = HEIGHT_IN

    def with_panels(self, panel_count: int) -> Chart:
        row_count = math.ceil(panel_count / count_columns(panel_count))
        return replace(self, wide=panel_count > 1, height_in=HEIGHT_IN + 2.6 * (row_count - 1))

    def create_figure(self, has_title: bool = True) -> Figure:
        figure = create_figure(WIDTH_IN * (1 + self.wide), self.height_in, PanelLayout())
        if has_title:
            add_title(figure, self.title)
        self.draw(figure)
        return figure


def plot_model(model: Model) -> Figure:
    """Every chart of a model in one matplotlib figure, with a subfigure for each."""
    view = View(model)
    rows = arrange_charts(list_charts(view))
    if not rows:
        figure = create_figure(WIDTH_IN, 1)
        figure.text(0.5, 0.5, view.estimate.summary, ha="center", va="center", color=GREY, size=12)
        return figure
    heights_in = [row[0].height_in for row in rows]
    figure = create_figure(2 * WIDTH_IN, sum(heights_in), PanelLayout())
    grid = figure.add_gridspec(len(rows), 2, height_ratios=heights_in)
    for row_index, row in enumerate(rows):
        for column_index, chart in enumerate(row):
            subfigure = figure.add_subfigure(grid[row_index, :] if chart.wide else grid[row_index, column_index])
            add_title(subfigure, chart.title)
            chart.draw(subfigure)
    return figure


def plot_charts(model: Model) -> dict[str, Figure]:
    return {chart.name: chart.create_figure(has_title=False) for chart in list_charts(View(model))}


def list_charts(view: View, waits_s: Mapping[int, float] | None = None) -> list[Chart]:
    """`waits_s` holds the wait before each trial, by the trial's index."""
    if view.answered.empty:
        return []
    return [*_iterate_result_charts(view), *_iterate_answer_charts(view), *_iterate_diagnostic_charts(view, waits_s)]


def arrange_charts(charts: list[Chart]) -> list[list[Chart]]:
    """The charts in rows of one or two."""
    rows: list[list[Chart]] = []
    for chart in charts:
        open_rows = [row for row in rows if len(row) == 1 and not row[0].wide]
        if open_rows and not chart.wide:
            open_rows[0].append(chart)
        else:
            rows.append([chart])
    return [[replace(chart, wide=len(row) == 1) for chart in row] for row in rows]


def _iterate_result_charts(view: View) -> Iterator[Chart]:
    if ranking := view.estimate.ranking:
        caption, height_in = f"All {len(ranking)} items, with 95% intervals.", compute_ranking_height_in(ranking)
        label = "Utility (log-odds)" if view.experiment.response_type.choices else view.quantity_label
        yield Chart("ranking", "Ranking", caption, partial(draw_ranking, ranking=ranking, label=label), True, height_in)
    dimension = len(view.categories[0].parameter_axes)
    suffix = " Each category shows only its own trials." * bool(view.categories[0].labels)
    if len(view.estimate.categories) > len(view.categories):
        suffix += f" The first {len(view.categories)} of {len(view.estimate.categories)} categories are drawn."
    quantity = view.quantity_label.lower() if view.is_graded else "probability"
    if slices := surfaces.list_slices(view):
        caption = f"Shading is the fitted {quantity}."
        title = "Threshold surface" if view.threshold else f"{quantity.capitalize()} surface"
        if view.is_comparison:
            title, caption = "Utility surface", "Blue is better than an average setting, and orange worse."
        if dimension > 2:
            caption += " Each slice fixes the other parameters, and shows the nearest trials, fading with distance."
        if dimension > len({axis.name for _, *plane in slices for axis in plane}):
            caption += " The parameters with the largest effects are drawn."
        draw = partial(surfaces.draw_surfaces, view=view)
        yield Chart("surface", title, caption + suffix, draw).with_panels(len(slices))
    if dimension:
        title, caption = "Psychometric function", f"The fitted {quantity}. Larger dots stand for more trials."
        if view.is_comparison:
            title = "Utility along each parameter"
            caption = "Utility is the log-odds of being preferred to an average setting."
        if view.is_graded:
            title = f"{view.quantity_label} along each parameter"
        else:
            top, bottom = view.choice_labels[-1].lower(), view.choice_labels[0].lower()
            caption += f" Ticks mark trials: {top} at the top, {bottom} at the bottom."
        if dimension > 1:
            caption += " The other parameters are fixed, and the trials are those nearest to their values."
        draw = partial(curves.draw_curves, view=view)
        yield Chart("curve", title, caption + suffix, draw).with_panels(len(curves.list_curves(view)))


def _iterate_answer_charts(view: View) -> Iterator[Chart]:
    response_type, trials = view.experiment.response_type, view.model.predicted_answers.trials
    if not response_type.choices:
        caption = "About 95% of the trials should lie in the band. The fit discounts those far outside it."
        yield Chart("values", "Scatter of the responses", caption, partial(answers.draw_values, view=view))
    elif not response_type.is_binary:
        caption = "Dots are observed shares and lines are fitted ones, in groups of trials with a similar fit."
        if view.experiment.option_count:
            caption += " Rank 1 is the option with the highest fitted probability."
        draw = partial(answers.draw_distributions, view=view)
        yield Chart("distributions", "Answers against the fit", caption, draw)
        caption = "Over all fitted trials." + " Unequal shares of the positions show a bias." * view.is_comparison
        yield Chart("shares", "Share of each answer", caption, partial(answers.draw_shares, view=view))
    if any(trial.selected is not None for trial in trials):
        caption = "Without a bias, each position is selected about as often as it holds the target."
        yield Chart("positions", "Positions selected", caption, partial(answers.draw_positions, view=view))
    if any(trial.confidence is not None for trial in trials):
        caption = "Confidence helps the fit where it changes with the probability. Bars are 95% intervals."
        yield Chart("confidence", "Confidence against the fit", caption, partial(answers.draw_confidence, view=view))


def _iterate_diagnostic_charts(view: View, waits_s: Mapping[int, float] | None) -> Iterator[Chart]:
    subject, expectation = "Uncertainty", "It should fall."
    if view.threshold or (view.estimate.best and view.estimate.best.intervals):
        subject, expectation = "Threshold" if view.threshold else "Best setting", "Its 95% interval should narrow."
    caption = f"From the first trials alone, with the final fit's hyperparameters. {expectation}"
    yield Chart("convergence", f"{subject} as the trials came in", caption, partial(draw_convergence, view=view))
    if view.model.check_fit().deviance:
        subject = "Answers minus their fitted means" if view.experiment.response_type.choices else "Signs of residuals"
        caption = f"{subject}. Under a good fit, about 95% of each plot lies in its grey band."
        yield Chart("residuals", "Residuals", caption, partial(draw_residuals, view=view), wide=True)
    if len(timing.select_timed_trials(view)):
        caption = "Trials are grouped by their fitted response; bars are 95% intervals."
        caption += " Response times help most where the medians change with difficulty." * (not view.is_graded)
        draw = partial(timing.draw_chronometric, view=view)
        yield Chart(
            "rt_difficulty", f"Response time against {'the fit' if view.is_graded else 'difficulty'}", caption, draw
        )
        caption = "Practice shows as a slow fall; tiredness or a break as a rise."
        yield Chart("rt_session", "Response time through the session", caption, partial(timing.draw_times, view=view))
    if waits_s:
        caption = "The time that the server took to have each trial ready. The network's delay comes on top."
        yield Chart("waits", "Wait between trials", caption, partial(timing.draw_waits, view=view, waits_s=waits_s))
