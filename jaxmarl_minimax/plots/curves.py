"""Learning curves, drawn for print."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import matplotlib
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.typing import ColorType

from jaxmarl_minimax.results.failures import mask_failures
from jaxmarl_minimax.results.statistics import summarize

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
_STYLE = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "font.size": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,  # publishers refuse matplotlib's default Type 3 fonts
    "savefig.dpi": 300,
}


@contextlib.contextmanager
def figure(*paths: Path | str, size: tuple[float, float] = (3.4, 2.5)) -> Iterator[Figure]:
    """A matplotlib figure in print style, saved when the `with` block ends.

    Args:
        *paths: Where to save it. Each file's extension gives its format.
        size: Its width and height in inches. The default is one column of a paper.

    Example:
        >>> from jaxmarl_minimax import plots
        >>> with plots.figure("line.pdf") as drawing:
        ...     _ = drawing.subplots().plot([0, 1], [1, 0])
    """
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        drawing = Figure(figsize=size, layout="constrained")
        yield drawing
        for path in paths:
            drawing.savefig(path)


def band(
    axes: Axes,
    curves: xarray.DataArray,
    label: str | None = None,
    *,
    color: str | None = None,
    band_label: str | None = None,
) -> None:
    """Draw the mean of `[seed, step]` curves, and shade the middle 80% of seeds.

    Failed runs break the line and are counted in the label, as for `interval`.

    Args:
        axes: Where to draw.
        curves: A metric over `(seed, step)`, so select a grid point first.
        label: The line's, in a legend.
        color: By default the axes' next.
        band_label: The shaded band's, in a legend.

    Example:
        >>> import numpy as np, xarray
        >>> from jaxmarl_minimax import plots
        >>> curves = xarray.DataArray(np.random.rand(8, 3), {"seed": range(8), "step": [0, 5, 10]})
        >>> with plots.figure() as drawing:
        ...     plots.band(drawing.subplots(), curves, "Minimax-Q")
    """
    label, curves = _counting_failures(label, curves), mask_failures(curves)
    low, high = curves.quantile([0.1, 0.9], "seed", skipna=False)
    _shaded(axes, curves.mean("seed", skipna=False), low, high, label, color, band_label)


def interval(
    axes: Axes,
    curves: xarray.DataArray,
    label: str | None = None,
    *,
    statistic: str = "mean",
    color: ColorType | None = None,
) -> None:
    """Draw a statistic of `[seed, step]` curves, and shade its 95% bootstrap interval.

    The line breaks where any seed has failed or is not finite. The label counts such seeds at the
    last step.

    Args:
        axes: Where to draw.
        curves: A metric over `(seed, step)`, so select a grid point first.
        label: The line's, in a legend.
        statistic: As for `summarize`.
        color: By default the axes' next.

    Example:
        >>> import numpy as np, xarray
        >>> from jaxmarl_minimax import plots
        >>> curves = xarray.DataArray(np.random.rand(8, 3), {"seed": range(8), "step": [0, 5, 10]})
        >>> with plots.figure() as drawing:
        ...     plots.interval(drawing.subplots(), curves, "Minimax-Q", statistic="iqm")
    """
    summary, label = summarize(curves, statistic), _counting_failures(label, curves)
    _shaded(axes, summary.estimate, summary.low, summary.high, label, color, None)


def count_failures(curves: xarray.DataArray) -> int:
    """How many of `[seed, step]` curves have no usable value at the last step."""
    return int(mask_failures(curves.isel(step=-1)).isnull().sum())


def plain(text: object) -> str:
    """Text that matplotlib will show as it is: not as mathematics, nor hidden from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def _counting_failures(label: str | None, curves: xarray.DataArray) -> str | None:
    if lost := count_failures(curves):
        return f"{label or ''} ({lost:,} of {curves.sizes['seed']:,} seeds not finite)".strip()
    return label


def _shaded(
    axes: Axes,
    middle: xarray.DataArray,
    low: xarray.DataArray,
    high: xarray.DataArray,
    label: str | None,
    color: ColorType | None,
    band_label: str | None,
) -> None:
    label, band_label = (text and plain(text) for text in (label, band_label))
    marker = "o" if middle.size == 1 else None
    (line,) = axes.plot(middle.step, middle, label=label, color=color, marker=marker)
    axes.fill_between(
        middle.step, low, high, color=line.get_color(), alpha=0.2, linewidth=0, label=band_label
    )
