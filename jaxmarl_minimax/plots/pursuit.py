"""The pursuit in pictures: episodes as an animation, and a policy as a field of arrows."""

from collections.abc import Callable, Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float, PyTree
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.colors import to_rgba_array

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.pursuit.moves import MOVES
from jaxmarl_minimax.envs.pursuit.task import Pursuit
from jaxmarl_minimax.metrics.rollouts import Episode, rollout, trajectories
from jaxmarl_minimax.plots.animation import Files, draw_policies
from jaxmarl_minimax.plots.curves import COLOURS, figure, save_gif
from jaxmarl_minimax.plots.presentation import Presentation, Show, presents

_PURSUER, _TARGET, _COLLISION = COLOURS[0], COLOURS[4], "#CC0000"
_TRAIL = 14  # steps
_ARROWS = 31  # along each side

Policy = Callable[[Array], Array]


def animate_pursuit(
    path: Path | str, panels: Mapping[str, tuple[Pursuit, Policy | str]], *, seed: int = 0
) -> None:
    """Save a GIF of one episode of each labelled (environment, policy), side by side."""
    if not panels:
        raise ValueError("panels must map one or more labels to (environment, policy)")
    with figure(size=(2.6 * len(panels), 2.9)) as drawing:
        row = drawing.subplots(1, len(panels), squeeze=False)[0]
        scenes = [
            _Scene(axes, label, env, rollout(env, policy, seed=seed).episode(0))
            for axes, (label, (env, policy)) in zip(row, panels.items(), strict=True)
        ]

        def show(step: int) -> None:
            for scene in scenes:
                scene.show(step)

        last = max(env.horizon for env, _ in panels.values())
        save_gif(path, drawing, show, _Pursuit.frames(last), _Pursuit.fps)


def action_field(axes: Axes, env: Pursuit, policy: Policy, *, seed: int = 0) -> None:
    """What one more pursuer would do at each place, among its fellows as an episode ends.

    Places are relative to the target. A dot means that it would stay.
    """
    episode = trajectories(env, policy, seed=seed)
    fellows = (episode["pursuers"][0, -1] - episode["target"][0, -1:])[1:]
    reach = 1.6 * float(abs(fellows).max(initial=4 * env.collision_radius))
    places = np.dstack(np.meshgrid(*[np.linspace(-reach, reach, _ARROWS)] * 2)).reshape(-1, 2)
    phase, step = jnp.zeros(()), jnp.int32(0)

    def action_at(place: jax.Array) -> jax.Array:
        pursuers = jnp.vstack([place, fellows]) + env.target_at(phase, step)[None]
        return policy(env.observe(env.state_at(pursuers, phase, step)))[0]

    moves = np.array(MOVES)[np.asarray(jax.jit(jax.vmap(action_at))(places))]
    outward = (moves * places).sum(-1) / np.maximum(np.hypot(*places.T), 1e-9)
    arrows = axes.quiver(
        *places.T, *moves.T, outward, cmap="managua", clim=(-1, 1), pivot="mid", scale=1.2 * _ARROWS
    )
    bar = axes.figure.colorbar(arrows, ax=axes, shrink=0.8)
    bar.set_ticks([-1, 0, 1], labels=["Inward", "Round", "Outward"])
    _bodies(axes, env, np.vstack([[0, 0], fellows]))
    axes.set(aspect="equal", xlabel="x from the target", ylabel="y from the target")


@presents(Pursuit)
class _Pursuit(Presentation):
    has_picture, fps, steps_per_frame = True, 20, 2

    def action_names(self, team: str, count: int) -> list[str]:
        return ["stay", "E", "NE", "N", "NW", "W", "SW", "S", "SE"]

    def state_text(self, state: PyTree) -> str:
        distance = np.hypot(*(state.pursuers - state.target).T).mean()
        text = "target at ({:z.2f}, {:z.2f})".format(*state.target)
        collided = f"; {state.collided.sum():,} collided" if state.collided.any() else ""
        return f"{text}; pursuers {distance:.2f} from it on average{collided}"

    def picture(self, axes: Axes, episode: Episode) -> Show:
        return _Scene(axes, "", self.env, episode).show


@draw_policies.register(Pursuit)
def _draw_policy(env: Pursuit, policies: Mapping[str, PyTree], files: Files) -> None:
    (policy,) = policies.values()
    with figure(*files("actions", ".png", ".pdf"), size=(4.2, 3.4)) as drawing:
        action_field(drawing.subplots(), env, policy)
    panels = {"Learned": (env, policy), "Scripted": (env, "scripted")}
    animate_pursuit(files("pursuit", ".gif")[0], panels)


class _Scene:
    """One panel's artists, which each frame moves."""

    def __init__(self, axes: Axes, label: str, env: Pursuit, episode: Episode) -> None:
        pursuers, target = episode.states.pursuers, episode.states.target
        checks.check_each("pursuers", pursuers, np.isfinite(pursuers), "places must be finite")
        self.places = np.concatenate([target[:, None], pursuers], 1)
        self.collided, self.last = episode.states.collided, episode.length
        low, high = self.places.min((0, 1)), self.places.max((0, 1))
        centre, reach = (low + high) / 2, 0.55 * max((high - low).max(), 1)
        axes.plot(*target.T, color="0.85", linewidth=0.8, zorder=0)
        self.bodies = _bodies(axes, env, self.places[0])
        self.trails = axes.add_collection(LineCollection([], linewidths=1.2, zorder=1))
        (self.marks,) = axes.plot([], [], "o", ms=13, mfc="none", mec=_COLLISION, mew=1.5, zorder=3)
        self.caption = axes.text(0.5, 0.02, "", ha="center", color="0.4", transform=axes.transAxes)
        axes.set(xlim=centre[0] + [-reach, reach], ylim=centre[1] + [-reach, reach], aspect="equal")
        axes.set_title(label, parse_math=False)
        axes.set_axis_off()

    def show(self, step: int) -> None:
        step = min(step, self.last)
        recent = self.places[max(step - _TRAIL, 0) : step + 1]
        pieces = np.stack([recent[:-1], recent[1:]], 2)  # [age, body, end, 2]
        colours = np.tile(_colours(recent.shape[1]), (len(pieces), 1, 1))
        colours[..., 3] = np.linspace(0.05, 0.45, _TRAIL)[_TRAIL - len(pieces) :, None]
        self.trails.set(segments=pieces.reshape(-1, 2, 2), color=colours.reshape(-1, 4))
        self.bodies.set_offsets(self.places[step])
        hits = self.places[: step + 1, 1:][self.collided[: step + 1]]
        self.marks.set_data(*hits.T)
        crashed = self.collided[step].any()
        text = f"collision at step {step}" if crashed else f"step {step}"
        self.caption.set(text=text, color=_COLLISION if crashed else "0.4")


def _bodies(axes: Axes, env: Pursuit, places: Float[ArrayLike, "bodies 2"]) -> EllipseCollection:
    """The target and then the pursuers, to scale: discs that touch have collided."""
    width = max(float(env.collision_radius), 0.05)
    discs = EllipseCollection(
        width,
        width,
        0,
        units="xy",
        offsets=places,
        offset_transform=axes.transData,
        facecolors=_colours(np.shape(places)[0]),
        zorder=2,
    )
    axes.add_collection(discs)
    return discs


def _colours(bodies: int) -> Float[np.ndarray, "bodies 4"]:
    return to_rgba_array([_TARGET] + [_PURSUER] * (bodies - 1))
