"""An OpenSpiel game's rules, one joint move at a time."""

import bisect
import itertools
import random
import re
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyspiel

type Game = pyspiel.Game
type State = pyspiel.State
type Key = Callable[[State], Hashable]  # states with one key are listed as one
type Outcomes = NDArray[np.void]  # of `OUTCOME`, in OpenSpiel's order

END = -1
OUTCOME = np.dtype(
    [
        *((name, np.int32) for name in ("row", "col", "branch", "successor")),
        *((name, np.float64) for name in ("prob", "reward")),
    ]
)

_MOST_DRAWS = 10**6  # after one joint move
_ROUNDING = 1e-13  # a reward is a difference of returns, so its error grows with them
_MOVE_COUNTER = re.compile(r"Moves: \d+/-?\d+\n")


class Rules:
    """A game's actions and chance events, checked as they are met."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.starts = after_chance(game.new_initial_state())
        if any(state.is_terminal() for _, state in self.starts):
            raise ValueError("the game can end before anyone moves")
        if any(state.player_return(0) for _, state in self.starts):
            raise ValueError("the game can pay before anyone moves")
        # The two sides of a matrix game may have different numbers of actions.
        one_shot = game.get_type().information.name == "ONE_SHOT"
        self.shape: tuple[int, ...] = tuple(
            1 + max(max(state.legal_actions(player), default=0) for _, state in self.starts)
            if one_shot
            else game.num_distinct_actions()
            for player in (0, 1)
        )
        self.text: Callable[[State], str] = _board if "capture_the_flag" in str(game) else str
        self._action_names: tuple[dict[int, str], ...] = {}, {}
        self._largest_return = 0.0

    def legal(self, state: State) -> tuple[list[int], list[int]]:
        if not state.is_simultaneous_node():
            raise ValueError(f"only one player moves in the state {shown(state)}")
        legal = state.legal_actions(0), state.legal_actions(1)
        for player, names in enumerate(self._action_names):
            if not legal[player]:
                raise ValueError(f"player {player} has no legal action in the state {shown(state)}")
            for action in legal[player] - names.keys():
                if not 0 <= action < self.shape[player]:
                    raise ValueError(f"the action {action} is outside num_distinct_actions()")
                names[action] = state.action_to_string(player, action)
        return legal

    def labels(self, player: int) -> list[Hashable]:
        """OpenSpiel's names for a player's actions, or their numbers if those clash."""
        actions = range(self.shape[player])
        names: list[Hashable] = [self._action_names[player].get(x, x) for x in actions]
        return names if len(set(names)) == len(names) else list(actions)

    def outcomes(
        self, state: State, moves: Iterable[tuple[int, int]], number: Callable[[State], int]
    ) -> Outcomes:
        """What joint moves lead to. `number` is given each state from which play goes on."""
        before = state.player_return(0)
        self._largest_return = max(self._largest_return, abs(before))
        found = []
        for move in moves:
            moved = state.clone()
            moved.apply_actions(move)
            ends = after_chance(moved) if moved.is_chance_node() else ((1.0, moved),)
            for branch, (prob, end) in enumerate(ends):
                successor = END if end.is_terminal() else number(end)
                found.append((*move, branch, successor, prob, end.player_return(0) - before))
        return np.array(found, OUTCOME)

    def same_rewards(self, one: Iterable[float], other: Iterable[float]) -> bool:
        return all(
            abs(x - y) <= _ROUNDING * max(self._largest_return, abs(x))
            for x, y in zip(one, other, strict=True)
        )

    def difference(self, one: Outcomes, other: Outcomes) -> str | None:
        """What differs, in words."""
        if one.tobytes() == other.tobytes():
            return None
        if len(one) != len(other) or (one["prob"] != other["prob"]).any():
            return "the chance outcomes"
        if (one["row"] != other["row"]).any() or (one["col"] != other["col"]).any():
            return "the legal actions"
        if ((one["successor"] == END) != (other["successor"] == END)).any():
            return "the endings"
        if (one["successor"] != other["successor"]).any():
            return "the next states"
        return None if self.same_rewards(one["reward"], other["reward"]) else "the rewards"


def after_chance(state: State) -> list[tuple[float, State]]:
    """Each state at which chance stops, in OpenSpiel's order, with its probability."""
    pending, ends = [(1.0, state)], []
    for _ in range(_MOST_DRAWS):
        reach, state = pending.pop()
        if state.is_chance_node():
            for draw, prob in reversed(state.chance_outcomes()):
                if reach * prob:
                    pending.append((reach * prob, state.child(draw)))
        else:
            ends.append((reach, state))
        if not pending:
            return ends
    raise ValueError(f"the game is too large to list: a move has over {_MOST_DRAWS:,} outcomes")


def draw(rng: random.Random, probs: Iterable[float]) -> int:
    totals = list(itertools.accumulate(probs))
    return bisect.bisect_left(totals, rng.random() * totals[-1])


def history(state: State) -> tuple[int, ...]:
    return tuple(state.history())


def shown(state: State) -> str:
    text = str(state)
    return repr(text if len(text) <= 100 else f"{text[:100]}...")


def _board(state: State) -> str:
    """Capture the flag prints its move counter, which would make every move's states new."""
    return _MOVE_COUNTER.sub("", str(state))
