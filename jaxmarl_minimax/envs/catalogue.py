"""Games by name."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from jaxmarl_minimax import checks
from jaxmarl_minimax.envs import standard_games
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.soccer import soccer
from jaxmarl_minimax.pytree import assign

GAMES: dict[str, Callable[..., MarkovGame]] = {
    "matching-pennies": functools.partial(MarkovGame.from_matrix, [[1, -1], [-1, 1]]),
    "rock-paper-scissors": functools.partial(
        MarkovGame.from_matrix, [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]
    ),
    "soccer": soccer,
    "big-match": standard_games.big_match,
    "blotto": standard_games.blotto,
    "goofspiel": standard_games.goofspiel,
    "oshi-zumo": standard_games.oshi_zumo,
    "random": standard_games.random_game,
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A game's name and all its options, which let a sweep vary what its tables do not show."""

    name: str
    options: dict[str, Any]

    def build(self, **changes: Any) -> MarkovGame:
        return make(self.name, **self.options | changes)


def make(name: str, **options: Any) -> MarkovGame:
    """Build a game from the catalogue.

    Example:
        >>> make("soccer", rows=4, cols=5).reward.shape
        (760, 5, 5, 2)
    """
    check_options(name, options)
    game = GAMES[name](**options)
    assign(game, recipe=Recipe(name, options_of(name) | options))
    return game


def check_options(name: str, options: Iterable[str]) -> None:
    known = options_of(name)
    for option in options:
        checks.check_choice(f"{name} option", option, known)


def options_of(name: str) -> dict[str, Any]:
    """A game's options, with their defaults."""
    checks.check_choice("game", name, GAMES)
    return {key: x.default for key, x in inspect.signature(GAMES[name]).parameters.items()}
