"""The figures of `plot DIR`, for any scalar metric."""

import math

import matplotlib
import numpy as np
import xarray
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxmarl_minimax.plots.curves import COLOURS, count_failures, interval, plain
from jaxmarl_minimax.results.settings import format_setting

_PANEL = 3.4, 2.5  # inches
_MOST_IN_LEGEND = 8


def swept(values: xarray.DataArray) -> list[str]:
    return [str(axis) for axis in values.dims if axis not in ("seed", "step")]


def draw_curves(drawing: Figure, curves: xarray.DataArray, statistic: str) -> None:
    """A line for each value of the longest swept path, and a panel for each point of the others."""
    along = max(swept(curves), key=curves.sizes.__getitem__, default=None)
    others = [path for path in swept(curves) if path != along]
    panels = list(np.ndindex(*(curves.sizes[path] for path in others)))
    columns = math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    drawing.set_size_inches(columns * _PANEL[0], rows * _PANEL[1])
    for number, index in enumerate(panels, 1):
        first = drawing.axes[0] if drawing.axes else None
        axes = drawing.add_subplot(rows, columns, number, sharey=first)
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
    drawing.suptitle(f"{curves.sizes['seed']:,} seeds: {statistic} and its 95% interval")


def _colour(line: int, lines: int) -> object:
    few = lines <= len(COLOURS)
    return COLOURS[line] if few else matplotlib.colormaps["viridis"](0.9 * line / (lines - 1))
