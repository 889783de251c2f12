"""OpenSpiel's two-player zero-sum games in which both sides move at once and see everything."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from jaxtyping import ArrayLike

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.interop.extras import require, silenced
from jaxmarl_minimax.interop.openspiel_listing import (
    Listed,
    list_by_history,
    list_by_move,
    list_by_text,
)
from jaxmarl_minimax.interop.openspiel_replay import MismatchError, replay
from jaxmarl_minimax.interop.openspiel_rules import Game, Rules
from jaxmarl_minimax.interop.openspiel_size import TooLargeError

PREFIX = "openspiel:"

_DEFAULT_HORIZON = 1000
_NEGLIGIBLE = 2.0**-64  # beyond float64's precision


def load_openspiel(name: str, discount: ArrayLike = 1) -> MarkovGame:
    """The game that `pyspiel.load_game(name)` gives."""
    pyspiel = require("pyspiel", "openspiel")
    with _naming(name), silenced():
        return _convert(pyspiel.load_game(name), discount)


def from_openspiel(game: Game, discount: ArrayLike = 1) -> MarkovGame:
    """List a `pyspiel.Game`. Action i is OpenSpiel's action i, and player 0 takes the rows."""
    with _naming(str(game)):
        return _convert(game, discount)


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, IndexError, ValueError) as error:  # as C++ exceptions arrive
        reason = str(error).partition("\n")[0].removesuffix(" Available games are:")
        raise ValueError(f"{PREFIX}{name}: {reason}".replace("\n", r"\n")) from error


def _convert(game: Game, discount: ArrayLike) -> MarkovGame:
    checks.check_number("discount", discount, 0, 1)
    _check_kind(game)
    rules = Rules(game)
    listed = _list(rules, 1.0 if checks.is_traced(discount) else np.asarray(discount).item())
    converted = MarkovGame(**listed.tables._asdict(), discount=discount)
    return converted.named(listed.names, rules.labels(0), rules.labels(1))


def _check_kind(game: Game) -> None:
    kind = game.get_type()
    if game.num_players() != 2:
        raise ValueError(f"the game must have 2 players, not {game.num_players()}")
    for rule, found, accepted in [
        ("be zero-sum", kind.utility, {"ZERO_SUM"}),
        ("have simultaneous moves", kind.dynamics, {"SIMULTANEOUS"}),
        ("have perfect information", kind.information, {"PERFECT_INFORMATION", "ONE_SHOT"}),
        ("list its chances", kind.chance_mode, {"DETERMINISTIC", "EXPLICIT_STOCHASTIC"}),
    ]:
        if found.name not in accepted:
            raise ValueError(f"the game must {rule}, but OpenSpiel marks it as {found.name}")


def _list(rules: Rules, discount: float) -> Listed:
    """Decide what becomes of the game's limit on moves, and list it."""
    horizon, usual = _given_horizon(rules.game), _has_usual_horizon(rules.game)
    if usual and horizon is None:
        return _without_horizon(rules, _DEFAULT_HORIZON)
    if usual and horizon is not None and horizon < 0:  # OpenSpiel's way to ask for none
        return _first_faithful(rules, [list_by_text], math.inf)
    # The usual horizon changes only the last move. Other games may use the move number anywhere.
    listings = [functools.partial(list_by_move, reuse=x) for x in [True] * usual + [False]]
    try:
        return _first_faithful(rules, listings, math.inf)
    except TooLargeError as error:
        limit = rules.game.max_game_length()
        if discount**limit < _NEGLIGIBLE:  # so the limit changes no value
            return _without_horizon(rules, limit)
        if horizon is None:
            raise
        raise ValueError(
            f"with a horizon of {horizon:,}, {error}; set a shorter one"
            + ", or leave it out and set a discount" * usual
        ) from error


def _without_horizon(rules: Rules, horizon: int) -> Listed:
    # Well short of the horizon, since a wrapper such as start_at may have used some of it.
    return _first_faithful(rules, [list_by_text], horizon // 2)


def _first_faithful(
    rules: Rules, listings: Sequence[Callable[[Rules], Listed]], most_moves: float
) -> Listed:
    """The first listing to pass the replay. The last resort merges no states."""
    causes: list[MismatchError] = []
    for listing in [*listings, list_by_history]:
        try:
            replay(rules, listed := listing(rules), most_moves)
        except MismatchError as error:
            causes.append(error)
        except TooLargeError as error:
            if not causes:
                raise
            raise ValueError(
                f"str(state) hides something that matters: between states that print alike,"
                f" {causes[-1]}. With those states told apart, {error}"
            ) from error
        else:
            return listed
    raise ValueError(f"the same history does not always play out the same way: {causes[-1]}")


def _given_horizon(game: Game) -> int | None:
    """`str(game)` holds the parameters that were set, with those of any game that it wraps."""
    found = re.search(r"[(,]horizon=(-?\d+)", str(game))
    if not found:
        return None
    # restricted_nash_response writes out the defaults too.
    return None if "rnr_" in str(game) and int(found[1]) == _DEFAULT_HORIZON else int(found[1])


def _has_usual_horizon(game: Game) -> bool:
    """Whether the game, or one that it wraps, takes a `horizon` that is 1,000 by default."""
    names = re.findall(r"(\w+)\(", str(game).replace("rnr_", ""))
    return any(
        kind.short_name in names and kind.parameter_specification.get("horizon") == _DEFAULT_HORIZON
        for kind in require("pyspiel", "openspiel").registered_games()
    )
