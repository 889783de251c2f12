"""How an environment's episodes are put into words and pictures. Games register their own ways."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Int, PyTree
from matplotlib.axes import Axes

from jaxmarl_minimax.core.pytree import by_path, recipe_of
from jaxmarl_minimax.core.references import required_by
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.metrics.rollouts import Episode

_MOST_NUMBERS = 16  # in a state that is written out

Show = Callable[[int], None]  # moves a picture's artists to a step


class Presentation:
    """It uses a Markov game's names, and the method `render(axes, state)` if there is one.

    Attributes:
        size: The picture's, in inches.
        inks: Its colours, if it has only a few.
    """

    fps, has_picture = 1, False
    size = 3.2, 3.1
    inks: tuple[str, ...] = ()

    def __init__(self, env: PyTree) -> None:
        self.env = env
        render = getattr(env, "render", None)
        if callable(render) and len(required_by(render)) == 2:  # not Gym's, which takes no axes
            self.has_picture, self.fps = True, 4

    def frames(self, last: int) -> list[int]:
        return list(range(last + 1))

    def action_names(self, team: str, count: int) -> list[str]:
        names = self.env.names if isinstance(self.env, MarkovGame) else None
        return list(map(str, getattr(names, team) if names else range(count)))

    def state_text(self, state: PyTree) -> str:
        if isinstance(game := self.env, MarkovGame):
            if len(game.initial) == 1:
                return ""
            return f"state {game.names.states[int(state)] if game.names else int(state)}"
        leaves = by_path(state).items()
        parts = {k: x for k, x in leaves if not jax.dtypes.issubdtype(x.dtype, jax.dtypes.extended)}
        if sum(map(np.size, parts.values())) > _MOST_NUMBERS:
            return ""
        return ", ".join(f"{path or 'state'} {_numbers(x)}" for path, x in parts.items())

    def picture(self, axes: Axes, episode: Episode) -> Show:
        def show(step: int) -> None:
            axes.clear()
            self.env.render(axes, episode.state(step))

        return show

    def untimed(self, states: Int[np.ndarray, "..."]) -> Int[np.ndarray, "..."]:
        """A catalogue game's states, as they are numbered without its horizon."""
        return states % (len(self.env.initial) // (self.env.recipe.options.get("horizon") or 1))


_REGISTERED: dict[type | str, type[Presentation]] = {}


def presents[Kind: type["Presentation"]](what: type | str) -> Callable[[Kind], Kind]:
    """Register the presentation of a class of environments, or of a catalogue game by its name."""

    def register(kind: Kind) -> Kind:
        _REGISTERED[what] = kind
        return kind

    return register


def presentation_of(env: PyTree) -> Presentation:
    keys = *([recipe.name] if (recipe := recipe_of(env)) else []), *type(env).__mro__
    return next((_REGISTERED[key] for key in keys if key in _REGISTERED), Presentation)(env)


def _numbers(array: np.ndarray) -> str:
    texts = [f"{x:.3g}" if isinstance(x, float) else str(x) for x in np.ravel(array).tolist()]
    return f"({', '.join(texts)})" if np.ndim(array) else texts[0]
