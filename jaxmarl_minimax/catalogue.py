"""Games by name: from the catalogue, a file, OpenSpiel, JaxMARL or the user's own module."""

import copy
import functools
import inspect
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import cast

from jaxtyping import PyTree

from jaxmarl_minimax.core import checks, references
from jaxmarl_minimax.core.pytree import assign
from jaxmarl_minimax.core.recipe import Recipe
from jaxmarl_minimax.envs import standard_games
from jaxmarl_minimax.envs.goofspiel import goofspiel
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.names import Frame
from jaxmarl_minimax.envs.pursuit.chase import Chase
from jaxmarl_minimax.envs.pursuit.task import Pursuit
from jaxmarl_minimax.envs.soccer import LargeSoccer, soccer
from jaxmarl_minimax.interop import from_jaxmarl, openspiel
from jaxmarl_minimax.interop.files import READERS, read_table

GAMES: dict[str, Callable[..., PyTree]] = {
    "matching-pennies": functools.partial(MarkovGame.from_matrix, [[1, -1], [-1, 1]]),
    "rock-paper-scissors": functools.partial(
        MarkovGame.from_matrix, [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]
    ),
    "soccer": soccer,
    "big-match": standard_games.big_match,
    "blotto": standard_games.blotto,
    "goofspiel": goofspiel,
    "oshi-zumo": standard_games.oshi_zumo,
    "random": standard_games.random_game,
    "large-soccer": LargeSoccer,
    "pursuit": Pursuit,
    "chase": Chase,
}


class _OwnGame:
    """Builds `module:name`: a class, a factory or an instance. A `MarkovGame` takes `discount`."""

    def __init__(self, reference: str) -> None:
        self._reference, self._found = reference, references.resolve(reference)
        tables = isinstance(self._found, MarkovGame)
        self._own = {} if tables else references.arguments_of(self._found)
        options = self._own | {"discount": self._own.get("discount")}
        by_name = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        self.__signature__ = inspect.Signature([by_name(k, default=x) for k, x in options.items()])

    def __call__(self, **options: object) -> object:
        discount = None if "discount" in self._own else options.pop("discount", None)
        game = references.instantiate(self._reference, self._found, options)
        if isinstance(game, MarkovGame):  # copied, since `make` gives it a recipe
            return copy.copy(game) if discount is None else game.replace(discount=discount)
        if discount is not None:
            raise ValueError(f"{self._reference} has no option discount")
        return game


def make(source: object, /, **options: object) -> PyTree:
    """Build a game or another environment, from a name, a file or another library.

    The catalogue has `matching-pennies`, `rock-paper-scissors`, `soccer`, `big-match`, `blotto`,
    `goofspiel`, `oshi-zumo`, `random`, `large-soccer`, `pursuit` and `chase`. The command
    `jaxmarl-minimax list` shows their options.

    Args:
        source: A name from the catalogue; a file, such as `.csv`, `.xlsx`, `.nfg` or `.npz`; a
            pandas DataFrame; `"openspiel:NAME(parameters)"`; a `pyspiel.Game`; or `"jaxmarl:NAME"`.
            `"module:name"` imports a class, a factory function or an instance of your own.
        **options: The game's own, such as `discount`. A `MarkovGame` also takes `horizon`, for
            `MarkovGame.with_horizon`.

    Returns:
        A `MarkovGame`, unless the source is written as functions, as `large-soccer`, `pursuit`,
        `chase` and JaxMARL's environments are.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> jm.make("soccer", rows=4, cols=5)
        MarkovGame([S, A, B, K]=(760, 5, 5, 2), discount=0.9)
    """
    check_options(source, options)
    name, build = _find(source)
    own = _options(build)
    game = build(**{key: value for key, value in options.items() if key in own})
    if "horizon" not in own and (horizon := options.get("horizon")) is not None:
        if not isinstance(game, MarkovGame):
            raise ValueError(f"{source} has no option horizon, and no tables to give one to")
        checks.check_count("horizon", horizon)
        game = game.with_horizon(cast(int, horizon))
    if name and isinstance(game, MarkovGame):
        assign(
            game, recipe=Recipe(name, options_of(source) | options, functools.partial(make, name))
        )
    return game


def check_options(source: object, options: Iterable[str]) -> None:
    _, build = _find(source)
    known = _options(build) | ({} if isinstance(build, type) else {"horizon": None})
    name = "DataFrame" if isinstance(source, Frame) else source
    for option in options:
        checks.check_choice(f"{name} option", option, known)


def is_own_code(source: object) -> bool:
    """Whether it is `module:name`, and not another library's game."""
    prefixes = openspiel.PREFIX, from_jaxmarl.PREFIX
    return references.is_reference(source) and not source.startswith(prefixes)


def options_of(source: object) -> dict[str, object]:
    """A game's options, with their defaults."""
    return _options(_find(source)[1])


def _options(build: Callable[..., PyTree]) -> dict[str, object]:
    return {key: x.default for key, x in inspect.signature(build).parameters.items()}


def _find(source: object) -> tuple[str | None, Callable[..., PyTree]]:
    """A name that finds the game again from any folder, if it has one, and what builds it."""
    if isinstance(source, Frame):
        return None, functools.partial(read_table, source)
    if hasattr(source, "new_initial_state"):
        return None, functools.partial(openspiel.from_openspiel, source)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(
            f"a game is a name, a file, a DataFrame or a pyspiel.Game, not {type(source).__name__}"
        )
    name, path = os.fspath(source), Path(source).expanduser()
    if name.startswith(openspiel.PREFIX):
        return name, functools.partial(
            openspiel.load_openspiel, name.removeprefix(openspiel.PREFIX)
        )
    if name.startswith(from_jaxmarl.PREFIX):
        return name, from_jaxmarl.builder(name.removeprefix(from_jaxmarl.PREFIX))
    if is_own_code(name):
        return name, _OwnGame(name)
    if path.suffix or name != path.name:
        checks.check_choice("file type", path.suffix.lower(), READERS)
        return str(path.absolute()), functools.partial(READERS[path.suffix.lower()], path)
    checks.check_choice("game", name, GAMES)
    return name, GAMES[name]
