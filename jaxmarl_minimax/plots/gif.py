"""A figure's frames as a GIF."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from PIL import Image

from jaxmarl_minimax.core.files import atomic_write

_DPI, _GREYS, _TINTS = 100, 6, 4
_LAST_FRAME = 1500  # milliseconds, to show how it ended


def save_gif(
    path: Path | str,
    drawing: Figure,
    show: Callable[[int], None],
    steps: Iterable[int],
    fps: int,
    inks: Sequence[str] = (),
) -> None:
    """A frame for each of `steps`, for which `show` moves the figure's artists.

    A figure that has no colours but `inks` is kept in a few tints of each, which is far smaller.
    """
    canvas, steps, palette = FigureCanvasAgg(drawing), list(steps), _palette(inks) if inks else None
    drawing.set_dpi(_DPI)
    show(steps[0])
    drawing.draw_without_rendering()
    drawing.set_layout_engine("none")  # so that it is not worked out again for every frame

    def frame(step: int) -> Image.Image:
        show(step)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        return image.quantize(palette=palette, dither=Image.Dither.NONE) if inks else image

    first, *rest = map(frame, steps)
    durations = [1000 // fps] * len(rest) + [_LAST_FRAME]
    with atomic_write(Path(path).expanduser()) as draft:
        first.save(draft, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)


def _palette(inks: Sequence[str]) -> Image.Image:
    """Text needs more greys than a disc's edge needs tints."""
    tints = [1 - np.linspace(0, 1, _TINTS)[:, None] * (1 - x) for x in to_rgba_array(inks)[:, :3]]
    colours = np.vstack([np.linspace([0] * 3, [1] * 3, _GREYS), *tints])
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.unique((255 * colours).round().astype(np.uint8), axis=0).tobytes())
    return palette
