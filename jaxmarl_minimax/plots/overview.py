"""The figures of `plot DIR`, for any metric."""

import math
from collections.abc import Sequence

import matplotlib
import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from matplotlib.typing import ColorType

from jaxmarl_minimax.plots.curves import COLOURS, count_failures, interval, plain
from jaxmarl_minimax.results.settings import format_setting
from jaxmarl_minimax.results.statistics import summarize

_PANEL = 3.4, 2.5  # inches
_MOST_IN_LEGEND = 8
_WIDEST_LINEAR = 30  # the ratio of a setting's extremes, beyond which its axis is logarithmic


def components(values: xarray.DataArray) -> list[str]:
    """A metric's own axes, which follow those of the sweep."""
    return list(map(str, values.dims[values.dims.index("step") + 1 :]))


def draw_curves(drawing: Figure, curves: xarray.DataArray, statistic: str) -> None:
    """A line for each value of the longest swept path, and a panel for each point of the others.

    A metric that is not a scalar has its lines for the components along its last axis.
    """
    spread = [str(axis) for axis in curves.dims if axis not in ("seed", "step")]
    along = max(components(curves)[-1:] or spread, key=curves.sizes.__getitem__, default=None)
    others = [axis for axis in spread if axis != along]
    indices = list(np.ndindex(*(curves.sizes[axis] for axis in others)))
    curves = curves.assign_coords({axis: curves[axis] for axis in spread})
    for axes, index in zip(_panels(drawing, len(indices)), indices, strict=True):
        panel = curves.isel(dict(zip(others, index, strict=True)))
        lines = [panel] if along is None else list(panel.transpose(along, ...))
        for i, line in enumerate(lines):
            named = i % math.ceil(len(lines) / _MOST_IN_LEGEND) == 0
            lost = count_failures(line)
            label = format_setting(line[along].item()) if along and (named or lost) else None
            interval(axes, line, label, statistic=statistic, color=_colour(i, len(lines)))
        if axes.get_legend_handles_labels()[1]:
            axes.legend(title=along and plain(along))
        title = "\n".join(f"{path}={format_setting(panel[path].item())}" for path in others)
        axes.set(xlabel="Steps", ylabel=plain(curves.name), title=plain(title))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    drawing.suptitle(_heading(curves, statistic))


def draw_settings(
    drawing: Figure, final: xarray.DataArray, paths: Sequence[str], statistic: str
) -> None:
    """For a list of settings: each point's final score against each of its settings in turn."""
    summary = summarize(final, statistic)
    for axes, path in zip(_panels(drawing, len(paths)), paths, strict=True):
        places = final[path].values
        if places.dtype.kind not in "iuf":
            texts = [format_setting(x) for x in places.tolist()]
            distinct = list(dict.fromkeys(texts))
            places = np.array([distinct.index(text) for text in texts])
            axes.set_xticks(range(len(distinct)), distinct, parse_math=False)
            axes.tick_params("x", labelrotation=90 if sum(map(len, distinct)) > 40 else 0)
            axes.set_xlim(-0.5, len(distinct) - 0.5)
        elif places.max() > _WIDEST_LINEAR * places.min() > 0:
            axes.set_xscale("log")
        axes.vlines(places, summary.low, summary.high, color=COLOURS[0], alpha=0.4)
        axes.plot(places, summary.estimate, "o", markersize=3)
        axes.set(xlabel=plain(path), ylabel=plain(f"final {final.name}"))
    lost = int((summary.non_finite > 0).sum())
    left_out = f"\n{lost:,} of {summary.estimate.size:,} points not finite" if lost else ""
    drawing.suptitle(_heading(final, statistic) + left_out)


def _panels(drawing: Figure, count: int) -> list[Axes]:
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    drawing.set_size_inches(columns * _PANEL[0], rows * _PANEL[1])
    first = drawing.add_subplot(rows, columns, 1)
    return [
        first,
        *(drawing.add_subplot(rows, columns, n + 1, sharey=first) for n in range(1, count)),
    ]


def _heading(values: xarray.DataArray, statistic: str) -> str:
    seeds = values.sizes["seed"]
    return f"{seeds:,} seeds: {statistic} and its 95% interval" if seeds > 1 else "One seed"


def _colour(line: int, lines: int) -> ColorType:
    few = lines <= len(COLOURS)
    return COLOURS[line] if few else matplotlib.colormaps["viridis"](0.9 * line / (lines - 1))
