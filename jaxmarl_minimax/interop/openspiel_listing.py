"""Listing an OpenSpiel game's states into tables, one layer for each number of moves made."""

import dataclasses
import functools
import itertools
import sys
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxmarl_minimax.envs.listing import MOST_STATES
from jaxmarl_minimax.interop.openspiel_rules import END, Key, Outcomes, Rules, State, history
from jaxmarl_minimax.interop.openspiel_size import TooLargeError, check_sampled_size, check_size

_OUTCOMES_BEFORE_SAMPLING = 250_000  # which take about as long as the sampling does
_MOST_HISTORY_OUTCOMES = 10**6  # a few seconds
_MOST_KEY_BYTES = 2**30

Layer = dict[int, Outcomes]  # by the number of a state's key, as are the outcomes' successors
Frontier = dict[int, State]


class Tables(NamedTuple):
    """The arguments of `MarkovGame`, in full precision."""

    reward: Float[np.ndarray, "S A B K"]
    successor: Int[np.ndarray, "S A B K"]
    prob: Float[np.ndarray, "S A B K"]
    terminal: Bool[np.ndarray, "S A B K"]
    row_legal: Bool[np.ndarray, "S A"]
    col_legal: Bool[np.ndarray, "S B"]
    initial: Float[np.ndarray, "S"]


@dataclasses.dataclass(frozen=True)
class Listed:
    """A game's tables, with each state's name, and the `key` of the states that it stands for."""

    tables: Tables
    names: list[Hashable]
    keys: list[Hashable]
    key: Key


def list_by_text(rules: Rules) -> Listed:
    """One state for each text, however many moves have been made."""
    search = _Search(rules, rules.text)
    search.visit_each_once()
    return search.listed([search.first], search.texts)


def list_by_history(rules: Rules) -> Listed:
    """One state for each sequence of actions and chance outcomes, named `(text, history)`."""
    search = _Search(rules, history, _MOST_HISTORY_OUTCOMES)
    search.visit_each_once()
    return search.listed([search.first], zip(search.texts, search.keys, strict=True))


def list_by_move(rules: Rules, *, reuse: bool) -> Listed:
    """One state for each text and number of moves made, wherever that number matters.

    With `reuse`, a text keeps the outcomes that it had at an earlier move, so long as the joint
    moves that lead to the next layer still agree with them. That asks OpenSpiel for one joint move
    a state, in place of all.
    """
    search, limit = _Search(rules, rules.text), rules.game.max_game_length()
    layers: list[Layer] = []
    texts: list[str] = []
    frontier = search.starts
    while frontier:
        if len(layers) > limit:  # the game does not keep to the length that it declares
            return list_by_text(rules)
        texts += (sys.intern(str(state)) for state in frontier.values())
        layer, frontier = (reuse and search.recall(frontier)) or search.expand(frontier)
        layers.append(layer)
        if len(texts) > MOST_STATES:
            check_size(rules, len(texts), search.branches)
        if any(earlier.keys() <= frontier.keys() for earlier in layers[-2:]):
            # Play can go round in a circle, so no later layer is smaller, up to the limit.
            later = min(len(layer), len(frontier)) * (limit - len(layers) - 1)
            check_size(rules, len(texts) + later, search.branches)
    if all(found is search.first[n] for layer in layers for n, found in layer.items()):
        return search.listed([search.first], search.texts)
    if len(set(texts)) == len(texts):
        return search.listed(layers, texts)
    moves = (made for made, layer in enumerate(layers) for _ in layer)
    return search.listed(layers, zip(texts, moves, strict=True))


class _Search:
    """Numbers the keys in the order that they are reached, and keeps each one's first outcomes."""

    def __init__(self, rules: Rules, key: Key, most_outcomes: float = np.inf) -> None:
        self.rules, self.key, self.most_outcomes = rules, key, most_outcomes
        self.text = str if key is history else rules.text
        self.numbers: dict[Hashable, int] = {}
        self.first: Layer = {}
        self.texts: list[str] = []  # in the order of `first`
        self.branches, self.outcomes, self.key_bytes = 1, 0, 0
        self.routes: dict[int, dict[int, slice]] = {}
        self.starts: Frontier = {}
        self.start_numbers = [self._reach(self.starts, state) for _, state in rules.starts]
        check_size(rules, len(self.numbers), 1)

    @property
    def keys(self) -> list[Hashable]:
        return list(self.numbers)

    def visit_each_once(self) -> None:
        frontier = self.starts
        while frontier:
            _, following = self.expand(frontier)
            frontier = {n: state for n, state in following.items() if n not in self.first}

    def expand(self, frontier: Frontier) -> tuple[Layer, Frontier]:
        """The outcomes of every joint move, and a state for each key that they lead to."""
        layer: Layer = {}
        following: Frontier = {}
        reach = functools.partial(self._reach, following)
        for number, state in frontier.items():
            found = self.rules.outcomes(state, itertools.product(*self.rules.legal(state)), reach)
            if number not in self.first:
                self.first[number] = found
                self.texts.append(sys.intern(self.text(state)))
            same = not self.rules.difference(found, self.first[number])
            layer[number] = self.first[number] if same else found
            self._count(found)
        return layer, following

    def recall(self, frontier: Frontier) -> tuple[Layer, Frontier] | None:
        """As `expand`, from earlier outcomes where there are any. None if they no longer hold."""
        known = [number for number in frontier if number in self.first]
        following: Frontier = {}
        reach = functools.partial(self._reach, following)
        for number in known:
            for successor, route in self._routes(number).items():
                if successor not in following:
                    listed = self.first[number][route]
                    move = listed["row"].item(0), listed["col"].item(0)
                    found = self.rules.outcomes(frontier[number], [move], reach)
                    if self.rules.difference(found, listed):
                        return None
        if not following:  # nothing was compared, and the last move may pay differently
            return None
        _, more = self.expand({n: state for n, state in frontier.items() if n not in self.first})
        return {number: self.first[number] for number in frontier}, following | more

    def listed(self, layers: list[Layer], names: Iterable[Hashable]) -> Listed:
        """Tables in which each layer leads to the next, and the last to itself."""
        offsets = np.cumsum([0, *map(len, layers)])
        check_size(self.rules, states := int(offsets[-1]), self.branches)
        rows, cols = self.rules.shape
        shape = states, rows, cols, self.branches
        tables = Tables(
            reward=np.zeros(shape),
            successor=np.zeros(shape, np.int32),
            prob=np.zeros(shape),
            terminal=np.zeros(shape, bool),
            row_legal=np.zeros((states, rows), bool),
            col_legal=np.zeros((states, cols), bool),
            initial=np.bincount(
                self.start_numbers, [prob for prob, _ in self.rules.starts], states
            ),
        )
        for made, layer in enumerate(layers):
            after = min(made + 1, len(layers) - 1)
            places = np.zeros(len(self.numbers) + 1, np.int32)  # the last entry is for `END`
            places[list(layers[after])] = np.arange(offsets[after], offsets[after + 1])
            _fill(tables, offsets[made], list(layer.values()), places)
        keys = self.keys
        return Listed(tables, list(names), [keys[n] for layer in layers for n in layer], self.key)

    def _reach(self, frontier: Frontier, state: State) -> int:
        number = self.numbers.get(key := self.key(state))
        if number is None:
            number = self.numbers[key] = len(self.numbers)
            self.key_bytes += sys.getsizeof(key)
        if number not in frontier:
            frontier[number] = state
        return number

    def _routes(self, number: int) -> dict[int, slice]:
        """For each successor, the outcomes of one joint move that can lead to it."""
        if number not in self.routes:
            found = self.first[number]
            edges = [*np.flatnonzero(found["branch"] == 0).tolist(), len(found)]
            successors = found["successor"].tolist()
            self.routes[number] = {
                successor: route
                for route in itertools.starmap(slice, itertools.pairwise(edges))
                for successor in successors[route]
                if successor != END
            }
        return self.routes[number]

    def _count(self, found: Outcomes) -> None:
        self.branches = max(self.branches, int(found["branch"].max()) + 1)
        check_size(self.rules, len(self.numbers), self.branches)
        if self.key_bytes > _MOST_KEY_BYTES:
            raise TooLargeError(f"states that fill over {_MOST_KEY_BYTES // 2**30} GiB")
        self.outcomes += len(found)
        if self.outcomes > self.most_outcomes:
            raise TooLargeError(f"over {self.most_outcomes:,} histories")
        if self.outcomes - len(found) <= _OUTCOMES_BEFORE_SAMPLING < self.outcomes:
            check_sampled_size(self.rules, self.key, self.branches)


def _fill(
    tables: Tables, offset: int, outcomes: list[Outcomes], places: Int[np.ndarray, "keys"]
) -> None:
    """Write the states from `offset` on, a few at a time so as to need little memory."""
    for start in range(0, len(outcomes), 1024):
        batch = outcomes[start : start + 1024]
        found = np.frombuffer(b"".join(x.data for x in batch), batch[0].dtype)
        state = offset + start + np.repeat(np.arange(len(batch)), list(map(len, batch)))
        entry = np.ravel_multi_index(
            (state, found["row"], found["col"], found["branch"]), tables.prob.shape
        )
        tables.reward.put(entry, found["reward"])
        tables.prob.put(entry, found["prob"])
        tables.successor.put(entry, places[found["successor"]])
        tables.terminal.put(entry, found["successor"] == END)
        tables.row_legal[state, found["row"]] = tables.col_legal[state, found["col"]] = True
