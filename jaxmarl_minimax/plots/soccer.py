"""Soccer on the pitch: values and policies, and a game as an animation."""

from pathlib import Path

import jax
import numpy as np
from jaxtyping import ArrayLike, Int, PyTree
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.soccer import MOVES, LargeSoccer, State, goal_rows, positions, soccer
from jaxmarl_minimax.metrics.rollouts import Episode, rollout
from jaxmarl_minimax.plots.curves import COLOURS, figure
from jaxmarl_minimax.plots.gif import save_gif
from jaxmarl_minimax.plots.presentation import Presentation, Show, presents

_MOST_RULED = 60  # cells along a side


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

    Args:
        axes: Where to draw.
        values: Each state's value to A, `[S]`, such as a solution's `values`.
        policy: A's, `[S, 5]`.
        opponent: B's row and column, from the top left.
        has_ball: Whether A has the ball.
        rows: The pitch's height.
        cols: Its width.

    Example:
        >>> import numpy as np
        >>> from jaxmarl_minimax import plots
        >>> values, uniform = np.zeros(760), np.full((760, 5), 0.2)
        >>> with plots.figure() as drawing:
        ...     plots.pitch(drawing.subplots(), values, uniform, opponent=(2, 1))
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
    for (down, right), prob in zip(MOVES.values(), np.asarray(policy)[shown].T, strict=True):
        if down or right:
            reach = 0.45 * prob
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
            axes.scatter(x, y, s=80 * prob, color="black", linewidths=0)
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
    """Save `steps` of play between two policies as a GIF. Each goal is followed by a kick-off.

    Args:
        path: The file.
        row: A's policy, `[S, 5]`.
        col: B's.
        rows: The pitch's height.
        cols: Its width.
        steps: How many moves to show.
        seed: Which games.

    Example:
        >>> import numpy as np
        >>> from jaxmarl_minimax import plots
        >>> uniform = np.full((760, 5), 0.2)
        >>> plots.animate_soccer("game.gif", uniform, uniform, steps=2)
    """
    checks.check_count("steps", steps)
    played = rollout(soccer(rows, cols), (row, col), steps, seed, horizon=steps)
    real = np.asarray(played.playing)
    states = _decoded(np.asarray(played.states)[:, :-1][real][:steps], rows * cols)
    rewards = np.asarray(played.rewards["row"])[real][:steps]
    with figure() as drawing:
        move_players = _players(axes := drawing.subplots(), states, rows, cols)

        def show(step: int) -> None:
            move_players(step)
            goals = (rewards[:step] > 0).sum(), (rewards[:step] < 0).sum()
            axes.set_title(f"A {goals[0]} : {goals[1]} B    step {step}")

        save_gif(path, drawing, show, range(steps), _Soccer.fps)


@presents(LargeSoccer)
class _Soccer(Presentation):
    has_picture, fps = True, 3

    @property
    def pitch(self) -> tuple[int, int]:
        return self.env.rows, self.env.cols

    def places(self, states: PyTree) -> State:
        return states

    def action_names(self, team: str, count: int) -> list[str]:
        return list(MOVES)

    def state_text(self, state: PyTree) -> str:
        *cells, holder = map(int, self.places(state))
        a, b = (divmod(cell, self.pitch[1]) for cell in cells)
        return f"A (row) at {a}, B (col) at {b}; {'AB'[holder]} has the ball"

    def picture(self, axes: Axes, episode: Episode) -> Show:
        return _players(axes, self.places(episode.states), *self.pitch)


@presents("soccer")
class _TabularSoccer(_Soccer):
    @property
    def pitch(self) -> tuple[int, int]:
        return self.env.recipe.options["rows"], self.env.recipe.options["cols"]

    def places(self, states: PyTree) -> State:
        return _decoded(self.untimed(states), self.pitch[0] * self.pitch[1])


def _decoded(states: Int[np.ndarray, "..."], cells: int) -> State:
    return jax.tree.map(lambda x: x[states], State._make(positions(cells)))


def _players(axes: Axes, states: State, rows: int, cols: int) -> Show:
    """Draw the pitch, and return what puts the players and the ball where they were at a step."""
    _draw_lines(axes, rows, cols)
    size = float(np.clip(60 / max(rows, cols), 5, 12))
    style = {"ha": "center", "va": "center", "color": "white", "size": size}
    shirts = [
        axes.text(0, 0, name, style, bbox={"boxstyle": "circle", "facecolor": x, "linewidth": 0})
        for name, x in zip("AB", COLOURS, strict=False)
    ]
    (ball,) = axes.plot([], [], "ko", markersize=size / 2, zorder=4, clip_on=False)
    reach = max(1, max(rows, cols) / 12)  # a shirt covers several cells of a large pitch

    def show(step: int) -> None:
        for side, (shirt, cells) in enumerate(zip(shirts, states[:2], strict=True)):
            y, x = divmod(int(np.asarray(cells)[step]), cols)
            shirt.set_position((x, y))
            if side == np.asarray(states.holder)[step]:
                ball.set_data([x + reach * (-0.3, 0.3)[side]], [y + reach * 0.25])

    return show


def _draw_lines(axes: Axes, rows: int, cols: int) -> None:
    """The grid, and each goal in the colour of the side that attacks it."""
    down, across = (np.linspace(0, n, n + 1 if n <= _MOST_RULED else 2) - 0.5 for n in (rows, cols))
    shade = "0.6" if max(rows, cols) <= 12 else "0.85"
    axes.hlines(down, -0.5, cols - 0.5, color=shade, linewidth=0.5)
    axes.vlines(across, -0.5, rows - 0.5, color=shade, linewidth=0.5)
    mouth, depth = goal_rows(rows), max(0.15, cols / 60)
    for left, colour in zip((-0.5 - depth, cols - 0.5), COLOURS, strict=False):
        axes.add_patch(Rectangle((left, mouth.start - 0.5), depth, len(mouth), color=colour))
    axes.set(xlim=(-0.55 - depth, cols - 0.45 + depth), ylim=(rows - 0.45, -0.55), aspect="equal")
    axes.set_axis_off()
