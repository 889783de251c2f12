"""Learning curves, drawn for print."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import matplotlib
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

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
    """A figure in print style, saved to each of `paths` at the end. `size` is in inches."""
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
    """Draw the mean of `[seed, step]` curves, and shade the middle 80% of seeds."""
    low, high = curves.quantile([0.1, 0.9], "seed", skipna=False)
    (mean,) = axes.plot(curves.step, curves.mean("seed", skipna=False), label=label, color=color)
    axes.fill_between(
        curves.step, low, high, color=mean.get_color(), alpha=0.2, linewidth=0, label=band_label
    )
