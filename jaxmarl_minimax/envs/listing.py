"""Listing the states that a game's rules can reach, into tables."""

import math
import reprlib
import sys
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping
from numbers import Real
from typing import SupportsFloat

import numpy as np

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.names import Names, distinct

type Outcome[State] = tuple[float, float, State | None]  # probability, reward and next state
type Outcomes[State, Row, Col] = Callable[[State, Row, Col], Iterable[Outcome[State]]]
type Legal[State, Row, Col] = Callable[[State], tuple[Iterable[Row], Iterable[Col]]]

MOST_STATES = 2**20
MOST_OUTCOMES = 10**8  # S * A * B * K
_MOST_BRANCHES = 10**6  # K
_MOST_STATE_BYTES = 2**30  # stops states that grow for ever, such as histories
_END = -1

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 100


class Listing[State: Hashable, Row: Hashable, Col: Hashable]:
    """A breadth-first search, which numbers the states in the order it reaches them.

    Outcomes pile up in flat arrays, in the order of the tables, at 20 bytes each.
    """

    def __init__(
        self,
        start: State | Mapping[State, SupportsFloat],
        outcomes: Outcomes[State, Row, Col],
        actions: tuple[Iterable[Row], Iterable[Col]],
        legal: Legal[State, Row, Col] | None,
        max_states: int,
    ) -> None:
        checks.check_count("max_states", max_states)
        if not isinstance(start, Mapping):
            start = dict.fromkeys(distinct("start states", [start]), 1)
        if None in start:
            raise ValueError("None marks the end of the game, so it cannot be a start state")
        if not all(isinstance(prob, Real) for prob in start.values()):
            raise ValueError("a dictionary as `start` must map states to their probabilities")
        self.start = np.array(list(start.values()), float)
        checks.check_distributions("start", self.start)
        self.outcomes, self.max_states = outcomes, max_states
        self.actions = distinct("row actions", actions[0]), distinct("column actions", actions[1])
        if not all(self.actions):
            raise ValueError("each player needs at least one action")

        self.states: list[State] = []
        self.numbers: dict[State, int] = {}
        self.state_bytes, self.branches = 0, 1
        self.masks = bytearray(), bytearray()
        self.prob, self.reward = array("d"), array("d")
        self.successor, self.counts = array("i"), array("i")
        for state in start:
            self._number(state)
        for state in self.states:  # which grows meanwhile
            self._expand(state, *(self._choices(legal, state) if legal else self.actions))

    def names(self) -> Names:
        return Names(self.states, *self.actions)

    def tables(self) -> dict[str, np.ndarray]:
        """The arguments of `MarkovGame`, less the discount."""
        states = len(self.states)
        row_legal, col_legal = (
            np.frombuffer(mask, bool).reshape(states, -1)
            if mask
            else np.ones((states, len(actions)), bool)
            for mask, actions in zip(self.masks, self.actions, strict=True)
        )
        legal = row_legal[:, :, None] & col_legal[:, None, :]
        counts = np.zeros(legal.shape, np.int32)
        counts[legal] = self.counts
        used = np.arange(self.branches) < counts[..., None]

        def padded(entries: array) -> np.ndarray:
            table = np.zeros(used.shape, entries.typecode)
            table[used] = entries
            return table

        successor = padded(self.successor)
        return {
            "reward": padded(self.reward),
            "successor": successor.clip(0),
            "prob": padded(self.prob),
            "terminal": successor == _END,
            "row_legal": row_legal,
            "col_legal": col_legal,
            "initial": np.pad(self.start, (0, states - len(self.start))),
        }

    def _choices(self, legal: Legal[State, Row, Col], state: State) -> tuple[list[Row], list[Col]]:
        """Note each side's legal actions, and return them in the tables' order."""
        try:
            rows, cols = legal(state)
            return (
                _noted("row", set(rows), self.actions[0], self.masks[0]),
                _noted("column", set(cols), self.actions[1], self.masks[1]),
            )
        except Exception as error:
            raise _mistake(f"the legal actions in state {_brief.repr(state)}", error) from error

    def _expand(self, state: State, rows: Iterable[Row], cols: Iterable[Col]) -> None:
        outcomes, number, probs, rewards = self.outcomes, self._number, self.prob, self.reward
        successors, counts = self.successor, self.counts
        try:
            for a in rows:
                for b in cols:
                    total, count, tried = 0.0, 0, 0
                    for outcome in outcomes(state, a, b):
                        prob, reward, following = _checked(outcome)
                        if (tried := tried + 1) > _MOST_BRANCHES:
                            raise ValueError(f"there are over {_MOST_BRANCHES:,} outcomes")
                        if prob:
                            successors.append(_END if following is None else number(following))
                            probs.append(prob)
                            rewards.append(reward)
                            total, count = total + prob, count + 1
                    if abs(total - 1) > checks.SUM_TOLERANCE:
                        raise ValueError(f"the probabilities sum to {total:.7g}, not 1")
                    counts.append(count)
                    if count > self.branches:
                        self.branches = count
                        self._check_size()
        except _TooLargeError:
            raise
        except Exception as error:
            shown = map(_brief.repr, (state, a, b))
            raise _mistake("in state {}, after {} and {}".format(*shown), error) from error

    def _number(self, state: State) -> int:
        if (number := self.numbers.get(state)) is not None:
            return number
        self.numbers[state] = number = len(self.states)
        self.states.append(state)
        self.state_bytes += sys.getsizeof(state)
        self._check_size()
        return number

    def _check_size(self) -> None:
        states, (row, col) = len(self.states), self.actions
        if states > self.max_states:
            excess = f"over {self.max_states:,} states"
        elif states * len(row) * len(col) * self.branches > MOST_OUTCOMES:
            shape = states, len(row), len(col), self.branches
            excess = f"over {MOST_OUTCOMES:,} outcomes, with [S, A, B, K] already {shape}"
        elif self.state_bytes > _MOST_STATE_BYTES:
            excess = f"states that fill over {_MOST_STATE_BYTES // 2**30} GiB"
        else:
            return
        raise _TooLargeError(
            f"the game is too large to list, or its states never end: it has {excess};"
            f" the latest state is {_brief.repr(self.states[-1])}"
        )


class _TooLargeError(ValueError):
    """No fault of any one move."""


def _noted[Name: Hashable](
    side: str, allowed: set[Name], actions: tuple[Name, ...], mask: bytearray
) -> list[Name]:
    if unknown := allowed.difference(actions):
        raise ValueError(f"{unknown.pop()!r} is not one of the {side} actions")
    if not allowed:
        raise ValueError(f"the {side} player has none")
    mask.extend([action in allowed for action in actions])
    return [action for action in actions if action in allowed]


def _checked[State: Hashable](outcome: Outcome[State]) -> Outcome[State]:
    try:
        prob, reward, following = outcome
        if 0 <= prob <= 1 + checks.SUM_TOLERANCE and (not prob or math.isfinite(reward)):
            return prob, reward, following
    except (TypeError, ValueError):
        reward = None
    advice = (
        "; to forbid an action, leave it out of `legal`" if reward in (math.inf, -math.inf) else ""
    )
    raise ValueError(
        "the rules must give a list of (probability from 0 to 1, finite reward, next state),"
        f" but one item is {_brief.repr(outcome)}{advice}"
    )


def _mistake(place: str, error: Exception) -> ValueError:
    kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
    return ValueError(f"{place}: {kind}{error}")
