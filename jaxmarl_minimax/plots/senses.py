"""A close-up of one pursuer, and of what it senses."""

import jax
import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch

from jaxmarl_minimax.envs.pursuit.moves import MOVES
from jaxmarl_minimax.envs.pursuit.task import Pursuit
from jaxmarl_minimax.metrics.rollouts import Episode
from jaxmarl_minimax.plots.bodies import COLLISION, OBSTACLE, PURSUER, SENSES, TARGET, discs

_MOVES = np.array(MOVES)


def reach_shown(env: Pursuit) -> float:
    """The sensing radius; or if that is far or endless, the distance within which bodies matter."""
    near = 5 * (
        max(float(env.collision_radius), 2 * float(env.speed)) or 0.1 * float(env.unit_length)
    )
    radius = env.sensing.radius
    return float(radius) if radius is not None and 0 < radius <= 2 * near else near


def outline(env: Pursuit) -> Circle:
    """The edge of the close-up. It is dashed unless the senses end there too."""
    reach, radius = reach_shown(env), env.sensing.radius
    style = "-" if radius is not None and reach == float(radius) else (0, (4, 3))
    return Circle((0, 0), reach, fill=False, edgecolor=SENSES, linestyle=style, zorder=4)


class CloseUp:
    """Bodies are where they truly are. The arrows and spokes are the pursuer's own observation."""

    def __init__(
        self, axes: Axes, episode: Episode, agent: int, obstacles: Float[np.ndarray, "M 2"]
    ) -> None:
        self._env, self._episode, self._agent = episode.env, episode, agent
        self._obstacles, self.reach = obstacles, (reach := reach_shown(env := episode.env))
        self._seen = np.asarray(jax.jit(jax.vmap(lambda x: env.observe(x)[agent]))(episode.states))
        self._width = width = max(float(env.collision_radius), reach / 10)
        edge = axes.add_patch(outline(env))
        styles = {"pursuers": (PURSUER, 0.4), "obstacles": (OBSTACLE, 1), "target": (TARGET, 1)}
        self._bodies = [
            discs(axes, np.empty((0, 2)), width, facecolors=colour, alpha=alpha, label=name)
            for name, (colour, alpha) in styles.items()
        ]
        for bodies in self._bodies:
            bodies.set_clip_path(edge)
        discs(axes, np.zeros((1, 2)), width, facecolors=PURSUER, zorder=2)
        self._spokes = LineCollection([], linewidths=2, zorder=3, label="ranges")
        axes.add_collection(self._spokes, autolim=False)
        self._arrows = {
            name: FancyArrowPatch((0, 0), (0, 0), arrowstyle="-|>", mutation_scale=9, color=colour,
                                  linewidth=1.3, shrinkA=0, shrinkB=0, zorder=4, label=name)
            for name, colour in (("offset", TARGET), ("field", SENSES), ("move", "black"))
        }  # fmt: skip
        for arrow in self._arrows.values():
            axes.add_patch(arrow)
        sensed = "Gap after each move" if env.sensor == "ranges" else "Field of the others"
        key = {"To the target": TARGET, sensed: SENSES, "Its move": "black"}
        handles = [Line2D([], [], color=colour, label=label) for label, colour in key.items()]
        axes.legend(
            handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), handlelength=1, fontsize=7
        )
        edges = -1.03 * reach, 1.03 * reach
        axes.set(xlim=edges, ylim=edges, aspect="equal", label="senses")
        axes.set_title("One pursuer's senses", size=8, color="0.4")
        axes.set_axis_off()

    def show(self, step: int) -> None:
        states, seen, reach = self._episode.states, self._seen[step], self.reach
        here = states.pursuers[step, self._agent]
        others = np.delete(states.pursuers[step], self._agent, 0)
        places = others, self._obstacles, states.target[step, None]
        for bodies, place in zip(self._bodies, places, strict=True):
            bodies.set_offsets((place - here)[np.hypot(*(place - here).T) < reach + self._width])
        self._point("offset", -seen[:2], min(np.hypot(*seen[:2]), reach))
        (actions,) = self._episode.actions.values()
        move = actions[step, self._agent] if step < len(actions) else 0
        self._point("move", _MOVES[move], 0.45 * reach)
        if self._env.sensor == "ranges":
            self._show_ranges(states.sensed[step, self._agent])
        else:
            # It is half as long as it can be where a lone body at half the reach would make it.
            field = states.sensed[step, self._agent]
            strength, half = np.hypot(*field), float(self._env.charge) / (reach / 2) ** 2
            self._point("field", field, reach * strength / (strength + half) if strength else 0)

    def _show_ranges(self, gaps: Float[np.ndarray, "9"]) -> None:
        """Each spoke is as long as its gap. A move that would collide has a red one."""
        gaps, ways = gaps[1:, None], _MOVES[1:]
        start = ways * self._width / 2
        ends = np.stack(
            [start, start + ways * np.minimum(abs(gaps), self.reach - self._width / 2)], 1
        )
        self._spokes.set(segments=ends, color=np.where(gaps[:, 0] < 0, COLLISION, SENSES).tolist())

    def _point(self, name: str, way: Float[np.ndarray, "2"], length: float) -> None:
        size = np.hypot(*way)
        self._arrows[name].set_positions((0, 0), way * length / (size or 1))
        self._arrows[name].set_visible(bool(size))
