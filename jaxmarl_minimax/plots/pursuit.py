"""The pursuit in pictures: episodes as an animation, and a policy as a field of arrows."""

import functools
import math
from collections.abc import Callable, Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int, PyTree
from matplotlib.axes import Axes

from jaxmarl_minimax.core.environment import View
from jaxmarl_minimax.core.pytree import unchecked
from jaxmarl_minimax.envs.pursuit.moves import MOVES
from jaxmarl_minimax.envs.pursuit.task import Pursuit
from jaxmarl_minimax.learners.policy import Policy, likeliest
from jaxmarl_minimax.metrics.rollouts import Episode, rollout
from jaxmarl_minimax.plots import bodies
from jaxmarl_minimax.plots.animation import Files, draw_policies
from jaxmarl_minimax.plots.bodies import COLLISION, OBSTACLE, PURSUER, TARGET, Trails, discs
from jaxmarl_minimax.plots.curves import figure
from jaxmarl_minimax.plots.presentation import Show, presents
from jaxmarl_minimax.plots.senses import CloseUp, outline, reach_shown

_CROWD = 100  # pursuers, beyond which the picture is larger, with fewer frames and shorter trails
_CLOSE_UP = 1.5  # inches wide
_RINGED = 10  # the steps for which a collision stands out
_ARROWS, _NEIGHBOURS = 31, 12  # along each side of the action field, and sure to be within it

Pursuer = Callable[[Array], Array]


def animate_pursuit(
    path: Path | str, panels: Mapping[str, tuple[Pursuit, Pursuer | str]], *, seed: int = 0
) -> None:
    """Save a GIF of one episode of each labelled (environment, policy), side by side.

    Play goes on after a collision, unless the environment has `collision_ends="all"`.

    Args:
        path: The file.
        panels: By title, a pursuit and a policy, as `evaluate` takes one.
        seed: Which episode.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> from jaxmarl_minimax import plots
        >>> env = jm.make("pursuit", agents=3, horizon=2)
        >>> plots.animate_pursuit("swarm.gif", {"Random": (env, "random")})
    """
    bodies.side_by_side(path, {label: _played_on(*x, seed) for label, x in panels.items()})


def action_field(axes: Axes, env: Pursuit, policy: Pursuer, *, seed: int = 0) -> None:
    """What one more pursuer would do at each place, among its neighbours as an episode ends.

    Places are relative to the target. A dot means that it would stay.

    Args:
        axes: Where to draw.
        env: The pursuit.
        policy: A `Policy`, or a function from observations to actions.
        seed: Which episode.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> from jaxmarl_minimax import plots
        >>> env = jm.make("pursuit", agents=3, horizon=2)
        >>> def east_or_west(observations):
        ...     return 1 + 4 * (observations[:, 0] > 0)
        >>> with plots.figure() as drawing:
        ...     plots.action_field(drawing.subplots(), env, east_or_west)
    """
    episode = _played_on(env, policy, seed)
    end = episode.state(episode.length)
    neighbours = end.pursuers[1:] - end.target
    nearest = np.sort(abs(neighbours).max(1))[:_NEIGHBOURS]
    reach = 1.6 * float(nearest.max(initial=0.8 * reach_shown(env)))
    places = np.dstack(np.meshgrid(*[np.linspace(-reach, reach, _ARROWS)] * 2)).reshape(-1, 2)

    def observed_at(place: Float[Array, "2"]) -> Float[Array, "features"]:
        pursuers = jnp.vstack([place + end.target, end.pursuers[1:]])
        conditions = jax.tree.map(
            jnp.asarray, (end.phase, end.step, end.obstacles, end.disturbances)
        )
        return env.observe(env.state_at(pursuers, *conditions))[0]

    seen = jax.lax.map(observed_at, jnp.asarray(places), batch_size=_ARROWS)
    moves = np.array(MOVES)[np.asarray(_first_actions(policy, seen))]
    outward = (moves * places).sum(-1) / np.maximum(np.hypot(*places.T), 1e-9 * reach)
    arrows = axes.quiver(
        *places.T, *moves.T, outward, cmap="managua", clim=(-1, 1), pivot="mid", scale=1.2 * _ARROWS
    )
    bar = axes.figure.colorbar(arrows, ax=axes, shrink=0.8)
    bar.set_ticks([-1, 0, 1], labels=["Inward", "Tangential", "Outward"])
    width = max(float(env.collision_radius), reach / 15)
    others = {
        PURSUER: neighbours,
        OBSTACLE: _obstacles(episode) - end.target,
        TARGET: np.zeros((1, 2)),
    }
    for colour, centres in others.items():
        discs(axes, centres, width, facecolors=colour, zorder=2)
    edges = -1.05 * reach, 1.05 * reach
    axes.set(xlim=edges, ylim=edges, aspect="equal")
    axes.set(xlabel="x from the target", ylabel="y from the target")


@presents(Pursuit)
class _Pursuit(bodies.PlanarPresentation):
    size = 2.8 + _CLOSE_UP, 3.2
    inks = PURSUER, TARGET, bodies.SENSES, COLLISION

    def __init__(self, env: Pursuit) -> None:
        super().__init__(env)
        if env.agents > _CROWD:
            self.size, self.most_frames, self.fps = (4.2 + _CLOSE_UP, 4.6), 80, 12

    def state_text(self, state: PyTree) -> str:
        distance = np.hypot(*(state.pursuers - state.target).T).mean()
        digits = max(2 - math.floor(math.log10(self.env.unit_length) + 0.5), 0)
        text = "target at ({:z.{n}f}, {:z.{n}f})".format(*state.target, n=digits)
        collided = f"; {state.collided.sum():,} collided" if state.collided.any() else ""
        return f"{text}; pursuers {distance:.{digits}f} from it on average{collided}"

    def picture(self, axes: Axes, episode: Episode) -> Show:
        share = _CLOSE_UP / self.size[0]
        whole = axes.inset_axes((0, 0, 1 - share, 1), label="swarm")
        corner = axes.inset_axes((1.01 - share, 0.3, share - 0.01, 0.55))
        axes.set_axis_off()
        return _Scene(whole, corner, episode).show


@draw_policies.register(Pursuit)
def _draw_policy(env: Pursuit, policies: Mapping[str, PyTree], files: Files) -> None:
    (policy,) = policies.values()
    with figure(*files("actions", ".png", ".pdf"), size=(4.2, 3.4)) as drawing:
        action_field(drawing.subplots(), env, policy)
    panels = {"Learned": (env, policy), "Scripted": (env, "scripted")}
    animate_pursuit(files("pursuit", ".gif")[0], panels)


class _Scene:
    """One episode's artists, which each frame moves."""

    def __init__(self, axes: Axes, corner: Axes, episode: Episode) -> None:
        states, obstacles = episode.states, _obstacles(episode)
        self._axes, self._states, self._env = axes, states, episode.env
        trail, linewidth = (5, 0.6) if self._env.agents > _CROWD else (14, 1.2)
        self._pursuers = Trails(axes, "pursuers", states.pursuers, PURSUER, trail, linewidth)
        self._target = Trails(axes, "targets", states.target[:, None], TARGET, 14)
        self._obstacles = discs(axes, obstacles, 0, facecolors=OBSTACLE, label="obstacles")
        axes.plot(*states.target.T, color="0.8", linewidth=0.8, zorder=0)
        star = {"ms": 13 * (self._env.agents > _CROWD), "mfc": TARGET, "mec": "black", "mew": 0.6}
        (self._star,) = axes.plot([], [], "*", zorder=5, **star)  # or a crowd would hide the target
        never = len(states.collided)
        self._first_hit = np.where(states.collided.any(0), states.collided.argmax(0), never)
        self._sites = states.pursuers[self._first_hit % never, np.arange(self._env.agents)]
        red = functools.partial(axes.plot, [], [], mec=COLLISION, mfc="none", zorder=3)
        (self._marks,) = red("x", ms=3.5, mew=0.9, label="collisions")
        (self._rings,) = red("o", ms=13, mew=1.2, label="new collisions")

        # The one to watch is the first to collide, or else the nearest to the target at the end.
        distances = np.hypot(*(states.pursuers[-1] - states.target[-1]).T)
        self._agent = int(np.lexsort([distances, self._first_hit])[0])
        self._close_up = CloseUp(corner, episode, self._agent, obstacles)
        self._lens = outline(self._env)
        axes.add_artist(self._lens)
        self._boxes = _framing(states.pursuers, np.vstack([states.target, obstacles]))
        self._scale, self._caption = bodies.ScaleBar(axes), bodies.caption(axes)
        axes.set_aspect("equal")
        axes.set_axis_off()

    def show(self, step: int) -> None:
        low, high = self._boxes[:, step]
        centre, reach = (low + high) / 2, (high - low).max() / 2 + self._close_up.reach
        self._axes.set(xlim=centre[0] + [-reach, reach], ylim=centre[1] + [-reach, reach])
        least = reach / (80 if self._env.agents > _CROWD else 30)
        width = max(float(self._env.collision_radius), least)  # discs that touch have collided
        self._pursuers.show(step, width)
        self._target.show(step, width)
        self._star.set_data(*self._states.target[step, :, None])
        self._obstacles.set(widths=width, heights=width)
        hit = self._first_hit <= step
        self._pursuers.discs.set_facecolor(np.where(hit, COLLISION, PURSUER).tolist())
        self._marks.set_data(*self._sites[hit].T)
        self._rings.set_data(*self._sites[hit & (step < self._first_hit + _RINGED)].T)
        self._lens.set_center(self._states.pursuers[step, self._agent])
        self._close_up.show(step)
        self._scale.show()
        count = f"{hit.sum():,} of {len(hit):,} collided" if hit.any() else "no collision"
        self._caption.set(text=f"step {step}, {count}", color=COLLISION if hit.any() else "0.4")


def _framing(
    pursuers: Float[np.ndarray, "steps N 2"], fixed: Float[np.ndarray, "M 2"]
) -> Float[np.ndarray, "2 steps 2"]:
    """The corners of what each step shows: all that is yet to come, so it only ever closes in."""
    halfway = np.minimum(np.arange(len(pursuers)), len(pursuers) // 2)
    corners = [
        extreme(extreme.accumulate(extreme.reduce(pursuers, 1)[::-1])[::-1], extreme.reduce(fixed))
        for extreme in (np.minimum, np.maximum)
    ]
    return np.array(corners, float)[:, halfway]


def _played_on(env: Pursuit, policy: Pursuer | str, seed: int) -> Episode:
    env = unchecked(env, collision_ends=env.collision_ends or "collided")
    return rollout(env, policy, seed=seed).episode(0)


def _obstacles(episode: Episode) -> Float[np.ndarray, "M 2"]:
    frame = episode.env.trajectory_frame(jax.tree.map(jnp.asarray, episode.state(0)))
    places = np.asarray(frame.get("obstacles", np.empty((0, 2))))
    return places[np.isfinite(places).all(1)]


def _first_actions(policy: Pursuer, seen: Float[Array, "batch features"]) -> Int[Array, "batch"]:
    """A policy with memory acts as it would at the start of an episode."""
    if isinstance(policy, Policy):
        return likeliest(policy.decide(View(seen, memory=policy.initial_memory(len(seen)))))
    return likeliest(policy(seen))
