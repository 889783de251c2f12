"""What the pursuit's and the chase's pictures share: discs drawn to scale, and their trails."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.colors import to_rgba
from matplotlib.text import Text

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.metrics.rollouts import Episode
from jaxmarl_minimax.plots.curves import COLOURS, figure
from jaxmarl_minimax.plots.gif import save_gif
from jaxmarl_minimax.plots.presentation import Presentation, presentation_of

PURSUER, TARGET, SENSES, COLLISION, OBSTACLE = COLOURS[0], COLOURS[4], COLOURS[2], "#CC0000", "0.4"
MOVE_NAMES = "stay", "E", "NE", "N", "NW", "W", "SW", "S", "SE"


class PlanarPresentation(Presentation):
    """Bodies that have the pursuit's nine moves."""

    has_picture, fps = True, 20
    most_frames, least_stride = 100, 2

    def frames(self, last: int) -> list[int]:
        return [*range(0, last, max(math.ceil(last / self.most_frames), self.least_stride)), last]

    def action_names(self, team: str, count: int) -> list[str]:
        return list(MOVE_NAMES)


def side_by_side(path: Path | str, episodes: Mapping[str, Episode]) -> None:
    """Save a GIF with a panel for each labelled episode. One that ends early stands still."""
    if not episodes:
        raise ValueError("panels must map one or more labels to (environment, policy)")
    shown = [presentation_of(x.env) for x in episodes.values()]
    widths, heights = zip(*(x.size for x in shown), strict=True)
    with figure(size=(sum(widths), max(heights))) as drawing:
        row = drawing.subplots(1, len(shown), squeeze=False, width_ratios=widths)[0]
        scenes = []
        for axes, kind, (label, episode) in zip(row, shown, episodes.items(), strict=True):
            scenes.append((kind.picture(axes, episode), episode.length))
            axes.set_title(label, parse_math=False)

        def show(step: int) -> None:
            for scene, last in scenes:
                scene(min(step, last))

        largest = shown[int(np.argmax(heights))]
        frames = largest.frames(max(x.length for x in episodes.values()))
        save_gif(path, drawing, show, frames, largest.fps, largest.inks)


def discs(
    axes: Axes, places: Float[ArrayLike, "bodies 2"], width: float, **style: object
) -> EllipseCollection:
    """`width` is in the axes' own units."""
    drawn = EllipseCollection(
        width, width, 0, units="xy", offsets=places, offset_transform=axes.transData, **style
    )
    axes.add_collection(drawn, autolim=False)
    return drawn


def caption(axes: Axes) -> Text:
    return axes.text(0.5, -0.01, " ", ha="center", va="top", color="0.4", transform=axes.transAxes)


class Trails:
    """Like bodies, each with a trail of `trail` steps that fades. `name` labels their artists."""

    def __init__(
        self,
        axes: Axes,
        name: str,
        places: Float[np.ndarray, "steps bodies 2"],
        colour: str,
        trail: int,
        linewidth: float = 1.2,
    ) -> None:
        checks.check_each(name, places, np.isfinite(places), "places must be finite")
        self._places, self._colour, self._trail = places, colour, trail
        self._trails = LineCollection([], linewidths=linewidth, zorder=1, label=f"{name}' trails")
        axes.add_collection(self._trails, autolim=False)
        self.discs = discs(axes, places[0], 0, facecolors=colour, zorder=2, label=name)

    def show(self, step: int, width: float) -> None:
        recent = self._places[max(step - self._trail, 0) : step + 1]
        pieces = np.stack([recent[:-1], recent[1:]], 2)  # [age, body, end, 2]
        colours = np.tile(to_rgba(self._colour), (*pieces.shape[:2], 1))
        colours[..., 3] = np.linspace(0.1, 0.5, self._trail)[self._trail - len(pieces) :, None]
        self._trails.set(segments=pieces.reshape(-1, 2, 2), color=colours.reshape(-1, 4))
        self.discs.set(offsets=self._places[step], widths=width, heights=width)


class ScaleBar:
    """A round length below a corner of the axes, for a picture that has no ticks."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes
        (self._bar,) = axes.plot(
            [], [], color="0.4", transform=axes.transAxes, label="scale", clip_on=False
        )
        self._text = axes.text(
            0, -0.015, "", va="top", color="0.4", size=7, transform=axes.transAxes
        )

    def show(self) -> None:
        span = float(np.ptp(self._axes.get_xlim()))
        power = 10.0 ** math.floor(math.log10(span / 5))
        length = power * max(x for x in (1, 2, 5) if x == 1 or x * power <= span / 5)
        self._bar.set_data([0, length / span], [0, 0])
        self._text.set_text(f"{length:g}")
