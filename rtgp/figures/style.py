"""The style that all figures share. It is set on each figure, and leaves matplotlib's global settings unchanged."""

import io
import math
import textwrap
from typing import Any, Literal

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase
from matplotlib.layout_engine import ConstrainedLayoutEngine, LayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from rtgp.design.parameters import Array

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
COLORS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
TEXT_COLOR, GREY = "#1c2430", "#6b7482"
DPI = 150
PNG_COMPRESSION_LEVEL = 3
_SAVE_SETTINGS: dict[Any, object] = {
    "pdf.fonttype": 42,  # TrueType, since publishers reject the default of Type 3
    "ps.fonttype": 42,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        return to_png(self, dpi=100)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """Lays the figure out beforehand, since matplotlib draws one that has a layout engine twice."""
        if engine := self.get_layout_engine():
            engine.execute(self)
        with rc_context(_SAVE_SETTINGS):
            self.set_layout_engine(None)
            try:
                super().savefig(*args, **kwargs)
            finally:
                self.set_layout_engine(engine)


class _VisibleLogLocator(LogLocator):
    """`LogLocator` adds a decade of ticks beyond each limit, and creating ticks is a third of the cost of a chart."""

    def tick_values(self, vmin: float, vmax: float) -> list[float]:
        low, high = sorted((vmin, vmax))
        return [each for each in super().tick_values(vmin, vmax) if low * (1 - 1e-9) <= each <= high * (1 + 1e-9)]


def create_figure(width_in: float, height_in: float, layout: LayoutEngine | None = None) -> Figure:
    """By default with constrained layout."""
    layout = layout or ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.06)
    figure = NotebookFigure(figsize=(width_in, height_in), dpi=DPI, layout=layout, facecolor="white")
    FigureCanvasAgg(figure)  # without a canvas, measuring each text allocates a new image of the whole figure
    return figure


def add_panels(figure: FigureBase, count: int, columns: int | None = None) -> list[Axes]:
    """`count` styled axes, in rows of `columns`."""
    columns = columns or count
    grid = figure.add_gridspec(math.ceil(count / columns), columns)
    panels = [figure.add_subplot(grid[divmod(index, columns)]) for index in range(count)]
    for axes in panels:
        axes.set_prop_cycle(color=COLORS)
        axes.set_title("", y=1)  # a fixed position, which no draw has to compute
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(which="both", color=GREY, labelcolor=TEXT_COLOR, labelsize=9)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4 if columns > 3 else 6, steps=[1, 2, 2.5, 5, 10]))
            axis.label.set(color=TEXT_COLOR, fontsize=11)
    return panels


def count_columns(panel_count: int) -> int:
    """The columns of the most even grid that has at most 4."""
    return math.ceil(panel_count / math.ceil(panel_count / 4))


def set_panel_title(axes: Axes, title: str, column_count: int) -> None:
    axes.set_title(escape_label(title, 110 // max(column_count, 2), lines=10), y=1, color=TEXT_COLOR, size=10)


def add_title(figure: FigureBase, title: str) -> None:
    figure.suptitle(title, x=0.012, ha="left", color=TEXT_COLOR, size=12.5, weight="bold")


def add_legend(figure: FigureBase, axes: Axes, note: str = "") -> None:
    """One row under the panels that names what `axes` shows, below an optional note."""
    handles, labels = axes.get_legend_handles_labels()
    character_count = int(14 * axes.figure.bbox.width / axes.figure.dpi)
    legend = figure.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=max(min(len(labels), character_count // min(18, 7 + max(map(len, labels), default=0))), 1),
        title=escape_label(note, character_count, lines=3) or None,
        title_fontsize=8.5,
        fontsize=9,
        labelcolor=TEXT_COLOR,
        frameon=False,
        handlelength=1.4,
        handletextpad=0.5,
        columnspacing=1.4,
    )
    legend.get_title().set_color(GREY)


def draw_points(axes: Axes, xs: Array, ys: Array, label: str, limits: tuple[float, float] | None = None) -> None:
    """A dot for each trial, fainter if there are many. `limits` are set on y, and a cross marks any point beyond."""
    scale = float(np.clip(200 / max(len(xs), 1), 0.45, 1))
    axes.plot(xs, ys, "o", color=GREY, markersize=2 + 2 * scale, markeredgewidth=0, alpha=0.6 * scale, zorder=1)
    axes.plot([], [], "o", color=GREY, markersize=4, markeredgewidth=0, alpha=0.6, label=label)
    if limits:
        axes.set_ylim(limits)
        if (rows := ys != ys.clip(*limits)).any():
            axes.plot(xs[rows], ys[rows].clip(*limits), "x", color=VERMILION, ms=5, clip_on=False, label="Off the axis")


def use_log_scale(axes: Axes, which: Literal["x", "y"]) -> None:
    """A log axis labelled 0.01, 0.1, 1. Call it once the data or the limits are set."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    axes.set(**{f"{which}scale": "log"})
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high / low)
    if decades < 0.4:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        multiples = {0: (1, 1.5, 2, 3, 5, 7), 1: (1, 2, 5), 2: (1, 3)}.get(int(decades), (1,))
        axis.set_major_locator(_VisibleLogLocator(subs=multiples, numticks=8))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def escape_label(text: object, width: int = 32, lines: int = 1) -> str:
    """A user's text, cut to fit, that matplotlib will not read as mathematics."""
    rows = textwrap.wrap(str(text), width)
    if len(rows) > lines:
        rest, kept_length = " ".join(rows[lines - 1 :]), width // 2
        rows[lines - 1 :] = [
            f"{rest[: kept_length - 1]}…{rest[-kept_length:]}"
        ]  # long names often differ only at the end
    return "\n".join(rows).replace("$", r"\$")


def to_png(figure: Figure, dpi: int = DPI) -> bytes:
    return encode_figure(figure, "png", dpi)


def encode_figure(figure: Figure, file_format: str, dpi: int = 300) -> bytes:
    file = io.BytesIO()
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": PNG_COMPRESSION_LEVEL}} if file_format == "png" else {}
    figure.savefig(file, format=file_format, dpi=dpi, **options)
    return file.getvalue()
