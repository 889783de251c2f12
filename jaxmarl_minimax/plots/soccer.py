"""Soccer on the pitch: values and policies, and a game as an animation."""

from pathlib import Path

import numpy as np
from jaxtyping import ArrayLike
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.soccer import MOVES, goal_rows, positions, soccer
from jaxmarl_minimax.plots.curves import COLOURS, figure
from jaxmarl_minimax.solvers.response import as_policy


def pitch(
    axes: Axes,
    values: ArrayLike,
    policy: ArrayLike,
    *,
    opponent: tuple[int, int],
    has_ball: bool = True,
    rows: int = 4,
    cols: int = 5,
) -> None:
    """Colour each cell by its value to A, with B at `opponent`, and draw A's mixed policy there.

    An arrow's length is the probability of that move, and a dot's area that of standing still.
    """
    a, b, holder = positions(rows * cols)
    checks.check_shape("values", values, a.shape, "[S]")
    checks.check_shape("policy", policy, (len(a), len(MOVES)), "[S, A]")
    checks.check_count("opponent's row", opponent[0], 0, rows - 1)
    checks.check_count("opponent's column", opponent[1], 0, cols - 1)
    shown = (b == opponent[0] * cols + opponent[1]) & (holder != has_ball)
    y, x = np.divmod(a[shown], cols)
    colours = np.full((rows, cols), np.nan)
    colours[y, x] = np.asarray(values)[shown]
    image = axes.imshow(colours, cmap="RdBu", vmin=-1, vmax=1, alpha=0.8)
    axes.figure.colorbar(image, ax=axes, label="Value to A", shrink=0.8)
    for (down, right), odds in zip(MOVES.values(), np.asarray(policy)[shown].T, strict=True):
        if down or right:
            reach = 0.45 * odds
            axes.quiver(
                x,
                y,
                reach * right,
                reach * down,
                angles="xy",
                scale_units="xy",
                scale=1,
                minlength=0,
            )
        else:
            axes.scatter(x, y, s=80 * odds, color="black", linewidths=0)
    axes.text(opponent[1], opponent[0], "B", ha="center", va="center", weight="bold", size=12)
    _draw_lines(axes, rows, cols)


def animate_soccer(
    path: Path | str,
    row: ArrayLike,
    col: ArrayLike,
    *,
    rows: int = 4,
    cols: int = 5,
    steps: int = 60,
    seed: int = 0,
) -> None:
    """Save `steps` of play between two policies as a GIF. Each goal is followed by a kick-off."""
    game, rng = soccer(rows, cols), np.random.default_rng(seed)
    checks.check_count("steps", steps)
    policies = as_policy("row", row, game.row_legal), as_policy("col", col, game.col_legal)
    a, b, holder = positions(rows * cols)

    def draw(prob: ArrayLike) -> int:
        weights = np.asarray(prob, float)
        return int(rng.choice(len(weights), p=weights / weights.sum()))

    state, goals, writer = draw(game.initial), [0, 0], PillowWriter(fps=3)
    with figure() as drawing, writer.saving(drawing, path, dpi=120):
        axes = drawing.subplots()
        for step in range(steps):
            axes.clear()
            _draw_lines(axes, rows, cols)
            axes.set_title(f"A {goals[0]} : {goals[1]} B    step {step}")
            for side, cell in enumerate((a[state], b[state])):
                y, x = divmod(cell, cols)
                shirt = {"boxstyle": "circle", "facecolor": COLOURS[side], "linewidth": 0}
                axes.text(
                    x, y, "AB"[side], ha="center", va="center", color="white", size=12, bbox=shirt
                )
                if side == holder[state]:
                    axes.plot(x + (-0.3, 0.3)[side], y + 0.25, "ko", zorder=4)
            writer.grab_frame()
            joint = state, *(draw(policy[state]) for policy in policies)
            outcome = *joint, draw(game.prob[joint])
            state = int(game.successor[outcome])
            if game.terminal[outcome]:
                goals[int(game.reward[outcome] < 0)] += 1
                state = draw(game.initial)


def _draw_lines(axes: Axes, rows: int, cols: int) -> None:
    """The grid, and each goal in the colour of the side that attacks it."""
    axes.hlines(np.arange(rows + 1) - 0.5, -0.5, cols - 0.5, color="0.6", linewidth=0.5)
    axes.vlines(np.arange(cols + 1) - 0.5, -0.5, rows - 0.5, color="0.6", linewidth=0.5)
    mouth = goal_rows(rows)
    for left, colour in zip((-0.65, cols - 0.5), COLOURS, strict=False):
        axes.add_patch(Rectangle((left, mouth.start - 0.5), 0.15, len(mouth), color=colour))
    axes.set(xlim=(-0.7, cols - 0.3), ylim=(rows - 0.45, -0.55), aspect="equal")
    axes.set_axis_off()
