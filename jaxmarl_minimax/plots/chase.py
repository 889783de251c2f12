"""The chase in pictures."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from jaxtyping import PyTree
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from jaxmarl_minimax.envs.pursuit.chase import Chase
from jaxmarl_minimax.metrics.play import PoliciesLike
from jaxmarl_minimax.metrics.rollouts import Episode, rollout
from jaxmarl_minimax.plots import bodies
from jaxmarl_minimax.plots.animation import Files, draw_policies, snapshot
from jaxmarl_minimax.plots.bodies import COLLISION, PURSUER, TARGET, Trails, discs
from jaxmarl_minimax.plots.curves import figure
from jaxmarl_minimax.plots.presentation import Show, presents

_TRAIL = 30  # steps
_BODY = 0.08  # its width, as a share of the arena's radius. Only the catch has a size of its own
_ENDINGS = 4  # that `plot` draws


def animate_chase(
    path: Path | str, panels: Mapping[str, tuple[Chase, PoliciesLike]], *, seed: int = 0
) -> None:
    """Save a GIF of one episode of each labelled (environment, policies), side by side.

    Args:
        path: The file.
        panels: By title, a chase and its teams' policies, as `evaluate` takes them.
        seed: Which episode.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> from jaxmarl_minimax import plots
        >>> plots.animate_chase("chase.gif", {"Random": (jm.make("chase", horizon=2), "random")})
    """
    episodes = {label: rollout(*x, seed=seed).episode(0) for label, x in panels.items()}
    bodies.side_by_side(path, episodes)


@presents(Chase)
class _Chase(bodies.PlanarPresentation):
    size, fps, least_stride = (3.0, 3.3), 12, 1

    def state_text(self, state: PyTree) -> str:
        nearest = np.hypot(*(state.pursuers - state.evader).T).min()
        return f"the nearest pursuer is {nearest:.3g} from the evader"

    def picture(self, axes: Axes, episode: Episode) -> Show:
        states, radius = episode.states, float(self.env.arena_radius)
        catch = float(self.env.catch_radius)
        axes.add_patch(Circle((0, 0), radius, fill=False, edgecolor="0.4", label="arena"))
        pursuers = Trails(axes, "pursuers", states.pursuers, PURSUER, _TRAIL, 1.6)
        evader = Trails(axes, "evaders", states.evader[:, None], TARGET, _TRAIL, 1.6)
        style = {"facecolors": PURSUER, "alpha": 0.3, "zorder": 0, "label": "reach"}
        reach = discs(axes, states.pursuers[0], 2 * catch, **style)
        (ring,) = axes.plot([], [], "o", ms=16, mew=1.5, mfc="none", mec=COLLISION, label="catch")
        ring.set(zorder=3, clip_on=False, in_layout=False)
        caption, edge = bodies.caption(axes), 1.02 * radius + max(catch, _BODY * radius)
        axes.set(xlim=(-edge, edge), ylim=(-edge, edge), aspect="equal")
        axes.set_axis_off()

        def show(step: int) -> None:
            pursuers.show(step, _BODY * radius)
            evader.show(step, _BODY * radius)
            reach.set_offsets(states.pursuers[step])
            caught = bool(states.caught[step])
            ring.set_data(*states.evader[step : step + caught].T)
            news = "caught at" if caught else "still free at" if step == episode.length else ""
            caption.set(text=f"{news} step {step}".lstrip(), color=COLLISION if caught else "0.4")

        return show


@draw_policies.register(Chase)
def _draw_policies(env: Chase, policies: Mapping[str, PyTree], files: Files) -> None:
    played = rollout(env, policies, _ENDINGS)
    with figure(*files("endings", ".png", ".pdf"), size=(1.9 * _ENDINGS, 2.1)) as drawing:
        for number, axes in enumerate(drawing.subplots(1, _ENDINGS)):
            snapshot(axes, played, episode=number)
    straight = {**policies, "pursuers": "scripted"}
    panels = {"Learned": (env, policies), "Running straight at it": (env, straight)}
    animate_chase(files("chase", ".gif")[0], panels)
