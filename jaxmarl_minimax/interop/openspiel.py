"""OpenSpiel's two-player zero-sum games in which both sides move at once and see everything."""

from collections.abc import Iterator
from typing import Any, Self

from jaxtyping import ArrayLike

from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.interop.extras import require, silenced

PREFIX = "openspiel:"


def load_openspiel(name: str, discount: ArrayLike = 1) -> MarkovGame:
    """The game that `pyspiel.load_game(name)` gives."""
    pyspiel = require("pyspiel", "openspiel")
    try:
        with silenced():
            return from_openspiel(pyspiel.load_game(name), discount)
    except (RuntimeError, IndexError, ValueError) as error:  # as C++ exceptions arrive
        reason = str(error).partition("\n")[0].removesuffix(" Available games are:")
        raise ValueError(f"{PREFIX}{name}: {reason}") from error


def from_openspiel(game: Any, discount: ArrayLike = 1) -> MarkovGame:
    """List a `pyspiel.Game`. Action i is OpenSpiel's action i, and player 0 takes the rows."""
    _check_kind(game)
    rules = _Rules(game)
    start: dict[_Position, float] = {}
    for prob, state in _after_chance(game.new_initial_state()):
        if state.is_terminal():
            raise ValueError("the game can end before anyone moves")
        position = _Position(state)
        start[position] = start.get(position, 0) + prob
    # The two sides of a matrix game may have different numbers of actions.
    row, col = (
        state.legal_actions(player) if rules.one_shot else range(game.num_distinct_actions())
        for player in (0, 1)
    )
    listed = MarkovGame.from_rules(
        start, rules.outcomes, row, col, legal=rules.legal, discount=discount
    )
    if both := rules.endings & rules.visited.keys():
        raise ValueError(
            f"the game sometimes ends in the state {min(both)!r} and sometimes goes on, so"
            " str(state) hides something, such as a move limit; try a longer horizon"
        )
    return listed.named(rules.visited, rules.labels(0, row), rules.labels(1, col))


def _check_kind(game: Any) -> None:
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


class _Position(str):
    """`str(state)`, by which states are told apart, with a state that it stands for."""

    state: Any

    def __new__(cls, state: Any) -> Self:
        position = super().__new__(cls, state)
        position.state = state
        return position


class _Rules:
    """A game's rules, as `from_rules` takes them, and the names that they meet on the way."""

    def __init__(self, game: Any) -> None:
        self.one_shot = game.get_type().information.name == "ONE_SHOT"
        self.visited: dict[str, None] = {}
        self.endings: set[str] = set()
        self.action_names: tuple[dict[int, str], ...] = {}, {}

    def legal(self, position: _Position) -> tuple[list[int], list[int]]:
        state = position.state
        self.visited[str(position)] = None
        legal = state.legal_actions(0), state.legal_actions(1)
        for player, names in enumerate(self.action_names):
            for action in legal[player] - names.keys():
                names[action] = state.action_to_string(player, action)
        return legal

    def outcomes(self, position: _Position, a: int, b: int) -> Iterator[tuple[float, float, Any]]:
        moved, before = position.state.clone(), position.state.player_return(0)
        moved.apply_actions([a, b])
        for prob, state in _after_chance(moved):
            over = state.is_terminal()
            if over and not self.one_shot:  # whose text is the whole matrix
                self.endings.add(str(state))
            yield prob, state.player_return(0) - before, None if over else _Position(state)

    def labels(self, player: int, actions: Any) -> list[Any]:
        """OpenSpiel's names for a player's actions, or their numbers if those clash."""
        names = [self.action_names[player].get(action, action) for action in actions]
        return names if len(set(names)) == len(names) else actions


def _after_chance(state: Any) -> Iterator[tuple[float, Any]]:
    """Each state at which chance stops, in OpenSpiel's order, with its probability."""
    pending = [(1.0, state)]
    while pending:
        reach, state = pending.pop()
        if state.is_chance_node():
            draws = reversed(state.chance_outcomes())
            pending += [(reach * prob, state.child(draw)) for draw, prob in draws]
        else:
            yield reach, state
