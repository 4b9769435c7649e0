"""A layout engine for grids of panels. It measures each label once, where constrained layout does so many times."""

from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure, SubFigure
from matplotlib.layout_engine import LayoutEngine
from matplotlib.text import Text
from matplotlib.transforms import Affine2DBase, Bbox, ScaledTranslation

from rtgp.design.parameters import Array

PADDING_IN = 0.07
MIN_PANEL_SIZE_IN = 0.3


class PanelLayout(LayoutEngine):
    """Each subfigure, or else the figure, has a title at the top, one grid of panels, and a legend at the bottom."""

    _adjust_compatible = False
    _colorbar_gridspec = False

    def set(self, **options: Any) -> None:
        """The layout has no options."""

    def execute(self, fig: Figure) -> None:
        regions: list[Figure | SubFigure] = [*fig.subfigs] or [fig]
        for region in regions:
            if region.get_axes():
                _arrange_panels(region)


def _arrange_panels(region: Figure | SubFigure) -> None:
    """Lengths are in pixels."""
    padding, size = PADDING_IN * region.dpi, np.array(region.bbox.size)
    area = np.stack([np.full(2, padding), size - padding])
    for legend in region.legends:
        area[0, 1] = legend.get_window_extent().y1 - region.bbox.y0 + padding
    for title in region.texts:
        title.set_y(1 - padding / size[1])
        area[1, 1] = title.get_window_extent().y0 - region.bbox.y0 - padding

    specs = [spec for axes in region.get_axes() if (spec := axes.get_subplotspec())]
    cells = np.array([[each.colspan.start, each.get_geometry()[0] - each.rowspan.stop] for each in specs])
    overhangs = np.array([_measure_overhang(axes) for axes in region.get_axes()])
    boxes = np.empty((len(cells), 2, 2))
    for dimension, cell_count in enumerate(specs[0].get_geometry()[1::-1]):
        indices, (start, end) = cells[:, dimension], area[:, dimension]
        margins = np.zeros((cell_count, 2))
        np.maximum.at(margins, indices, overhangs[..., dimension])
        margins[1:, 0] += 2 * padding
        length = max((end - start - margins.sum()) / cell_count, MIN_PANEL_SIZE_IN * region.dpi)
        ends = start + (margins.sum(axis=1) + length).cumsum() - margins[:, 1]
        boxes[..., dimension] = np.column_stack([ends - length, ends])[indices]
    for axes, box in zip(region.get_axes(), boxes, strict=True):
        axes.set_position(Bbox(box / size))


def _measure_overhang(axes: Axes) -> Array:
    """`[[left, bottom], [right, top]]`: how far the labels, the title and any colour bar extend beyond the axes."""
    frame = axes.bbox.get_points()
    overhang = np.zeros((2, 2))
    for dimension, axis in enumerate((axes.xaxis, axes.yaxis)):
        extents = Bbox.union([axes.bbox, *(label.get_window_extent() for label in _list_tick_labels(axis))])
        each = (extents.get_points() - frame) * [[-1], [1]]
        each[0, 1 - dimension] = _position_label(axes, axis, each[0, 1 - dimension])
        overhang = np.maximum(overhang, each)
    if axes.get_title():
        overhang[1, 1] = max(overhang[1, 1], axes.title.get_window_extent().y1 - frame[1, 1])
    for child in axes.child_axes:
        if extents_of_child := child.get_tightbbox():
            overhang[1] = np.maximum(
                overhang[1], np.minimum(extents_of_child.max - frame[1], [np.inf, axes.figure.dpi / 10])
            )
    return overhang


def _list_tick_labels(axis: Axis) -> list[Text]:
    """Those within the limits, and the multiplier or offset of large values."""
    labels, (low, high) = axis.get_majorticklabels(), sorted(axis.get_view_interval())
    margin, index = 1e-10 * (high - low), int(axis is axis.axes.yaxis)
    return [
        each
        for each in labels
        if each.get_text() and low - margin <= each.get_unitless_position()[index] <= high + margin
    ]


def _position_label(axes: Axes, axis: Axis, offset: float) -> float:
    """Fix the axis label beyond `offset` pixels of tick labels, so that no draw measures them again. Gives its end."""
    dpi, is_x = axes.figure.dpi, axis is axes.xaxis
    offset += axis.labelpad * dpi / 72
    inches = cast("Affine2DBase", axes.figure.dpi_scale_trans)
    transform = axes.transAxes + ScaledTranslation(-offset / dpi * (not is_x), -offset / dpi * is_x, inches)
    axis.set_label_coords(0.5 * is_x, 0.5 * (not is_x), transform)
    return offset + float(axis.label.get_window_extent().size[int(is_x)]) if axis.get_label_text() else offset
