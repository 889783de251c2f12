"""Many policies against each other."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import ArrayLike
from matplotlib.axes import Axes

from jaxmarl_minimax import checks


def cross_play(axes: Axes, payoff: ArrayLike, rows: Sequence[str], cols: Sequence[str]) -> None:
    """A heat map of each row policy's payoff against each column policy."""
    checks.check_shape("payoff", payoff, (len(rows), len(cols)), "[rows, cols]")
    table = np.asarray(payoff)
    limit = np.nanmax(abs(table)) or 1
    image = axes.imshow(table, cmap="RdBu", vmin=-limit, vmax=limit)
    axes.figure.colorbar(image, ax=axes, label="Row player's payoff")
    for (i, j), value in np.ndenumerate(table):
        colour = "white" if abs(value) > 0.6 * limit else "black"
        axes.text(j, i, f"{value:z.2f}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(cols)), cols, parse_math=False)
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    axes.set(xlabel="Column player", ylabel="Row player")
