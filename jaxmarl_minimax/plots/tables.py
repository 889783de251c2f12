"""Heat maps: policies against each other, and one setting against another."""

from collections.abc import Sequence

import numpy as np
import xarray
from jaxtyping import ArrayLike
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.plots.curves import plain
from jaxmarl_minimax.results.settings import format_setting
from jaxmarl_minimax.results.statistics import summarize

_MOST_LABELLED = 12  # cells along a side


def cross_play(axes: Axes, payoff: ArrayLike, rows: Sequence[str], cols: Sequence[str]) -> None:
    """A heat map of each row policy's payoff against each column policy.

    Args:
        axes: Where to draw.
        payoff: `[rows, cols]`, such as the `value` of `match(game, rows[:, None], cols)`.
        rows: The row policies' names.
        cols: The column policies'.

    Example:
        >>> from jaxmarl_minimax import plots
        >>> names = ["Exact", "Random"]
        >>> with plots.figure() as drawing:
        ...     plots.cross_play(drawing.subplots(), [[0, 0.5], [-0.5, 0]], names, names)
    """
    checks.check_shape("payoff", payoff, (len(rows), len(cols)), "[rows, cols]")
    table = np.asarray(payoff)
    limit = float(abs(table).max(initial=0, where=np.isfinite(table))) or 1
    image = axes.imshow(table, cmap="RdBu", vmin=-limit, vmax=limit)
    _label(axes, image, "Row player's payoff", rows, cols)
    for (i, j), value in np.ndenumerate(table):
        _write(axes, image, i, j, f"{value:z.2f}")
    axes.set(xlabel="Column player", ylabel="Row player")


def heat_map(axes: Axes, values: xarray.DataArray, *, statistic: str = "mean") -> None:
    """Draw a statistic over seeds, for two swept settings. A cell with failed runs counts them.

    Args:
        axes: Where to draw.
        values: A metric over two axes and `seed`, such as `result.final.exploitability`.
        statistic: As for `summarize`.

    Example:
        >>> import numpy as np, xarray
        >>> from jaxmarl_minimax import plots
        >>> grid = {"env.discount": [0.5, 0.9], "learner.exploration": [0.1, 1], "seed": range(8)}
        >>> with plots.figure() as drawing:
        ...     plots.heat_map(drawing.subplots(), xarray.DataArray(np.random.rand(2, 2, 8), grid))
    """
    summary = summarize(values, statistic)
    if summary.estimate.ndim != 2:
        raise ValueError(f"a heat map needs two axes besides seed, not {summary.estimate.dims}")
    down, across = summary.estimate.dims
    table = summary.estimate.values
    image = axes.imshow(table, cmap="viridis", aspect="auto")
    rows, cols = (
        [format_setting(label) for label in values[path].values] for path in (down, across)
    )
    _label(axes, image, f"{values.name or 'value'} ({statistic})", rows, cols)
    for (i, j), lost in np.ndenumerate(summary.non_finite.values):
        if lost or max(table.shape) <= _MOST_LABELLED:
            _write(axes, image, i, j, f"{lost:,} not\nfinite" if lost else f"{table[i, j]:z.3g}")
    axes.set(xlabel=plain(across), ylabel=plain(down))


def _label(
    axes: Axes, image: AxesImage, quantity: str, rows: Sequence[str], cols: Sequence[str]
) -> None:
    axes.figure.colorbar(image, ax=axes, label=plain(quantity))
    axes.set_xticks(range(len(cols)), cols, parse_math=False)
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    if sum(map(len, cols)) > 30:
        axes.tick_params("x", labelrotation=90)


def _write(axes: Axes, image: AxesImage, i: int, j: int, text: str) -> None:
    *colour, opacity = np.ravel(image.to_rgba(np.ma.asarray(image.get_array())[i : i + 1, j]))
    dark = opacity and np.dot(colour, [0.3, 0.6, 0.1]) < 0.5
    axes.text(j, i, text, ha="center", va="center", color="white" if dark else "black")
