"""Playing a listed game beside OpenSpiel's, to find where the two differ.

A listing asks OpenSpiel about one state for each key. The replay reaches the same keys by other
histories, and so finds states that look alike but have different futures.
"""

import collections
import itertools
import random
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxmarl_minimax.interop.openspiel_listing import Listed, Tables
from jaxmarl_minimax.interop.openspiel_rules import Rules, State, after_chance, draw, shown

_OUTCOMES = 10_000  # that each kind of play compares
_MOVES_FROM_ARCHIVE = 8
_LEAST_ENDINGS = 32


class MismatchError(ValueError):
    """The tables are not the game, though a listing that tells more states apart may be."""


class _Place(NamedTuple):
    """OpenSpiel's state, the listed state that stands for it, and how many moves led there."""

    state: State
    listed: int
    moves: int


def replay(rules: Rules, listed: Listed, most_moves: float) -> None:
    """Compare seeded play of up to `most_moves`, and raise at the first difference."""
    play = _Replay(rules, listed, most_moves)
    if not play.every_history():
        play.random_episodes()
        play.from_archive()
        play.to_endings()


class _Replay:
    def __init__(self, rules: Rules, listed: Listed, most_moves: float) -> None:
        self.rules, self.listed, self.most_moves = rules, listed, most_moves
        self.rng, self.compared, self.endings = random.Random(0), 0, 0
        self.pays_on_the_way = rules.game.get_type().reward_model.name == "REWARDS"
        first = {listed.keys[s]: int(s) for s in np.flatnonzero(listed.tables.initial)}
        self.starts = []
        for prob, state in after_chance(rules.game.new_initial_state()):
            if listed.key(state) not in first:
                raise MismatchError(f"the start state {shown(state)} was not listed")
            self.starts.append((prob, _Place(state, first[listed.key(state)], 0)))
        # One of the arrivals in each listed state, and those states as a list to choose from.
        self.archive = {place.listed: place for _, place in self.starts}
        self.reached, self.arrivals = list(self.archive), collections.Counter(list(self.archive))

    def every_history(self) -> bool:
        """Go breadth first through all play, and say whether there was time to finish."""
        pending = collections.deque(place for _, place in self.starts)
        while pending:
            place = pending.popleft()
            for move in itertools.product(*self._legal(place)):
                if self.compared > _OUTCOMES:
                    return False
                pending += (following for _, following in self._step(place, move) if following)
        return True

    def random_episodes(self) -> None:
        stop = self.compared + _OUTCOMES
        while self.compared < stop:
            place = self.starts[draw(self.rng, (prob for prob, _ in self.starts))][1]
            self._play(place, _OUTCOMES)

    def from_archive(self) -> None:
        """Play on from states chosen evenly, to get where play from the start rarely does."""
        stop = self.compared + _OUTCOMES
        while self.compared < stop:
            self._play(self.archive[self.rng.choice(self.reached)], _MOVES_FROM_ARCHIVE)

    def to_endings(self) -> None:
        """Steer play to the end, where most games pay, if it has rarely got there by itself."""
        tables = self.listed.tables
        if self.endings >= _LEAST_ENDINGS or not tables.terminal.any():
            return
        nearer, end = _towards_the_end(tables), len(tables.initial)
        for _ in range(_LEAST_ENDINGS):
            place: _Place | None = self.archive[self.rng.choice(self.reached)]
            while place and nearer[at := place.listed] >= 0:
                self._legal(place)
                leads_to = np.where(tables.terminal[at], end, tables.successor[at])
                ways = np.argwhere((leads_to == nearer[at]) & (tables.prob[at] > 0)).tolist()
                row, col, branch = self.rng.choice(ways)
                place = self._step(place, (row, col))[branch][1]

    def _play(self, place: _Place, moves: int) -> None:
        for _ in range(moves):
            row, col = map(self.rng.choice, self._legal(place))
            probs, places = zip(*self._step(place, (row, col)), strict=True)
            if not (place := places[draw(self.rng, probs)]):
                return

    def _legal(self, place: _Place) -> tuple[list[int], list[int]]:
        legal, tables = self.rules.legal(place.state), self.listed.tables
        for actions, masks in zip(legal, (tables.row_legal, tables.col_legal), strict=True):
            if sorted(actions) != masks[place.listed].nonzero()[0].tolist():
                raise MismatchError(f"the legal actions differ {_where(place)}")
        return legal

    def _step(self, place: _Place, move: tuple[int, ...]) -> list[tuple[float, _Place | None]]:
        """Compare every outcome of a joint move. Each leads to None if the replay stops there."""

        def require(agrees: bool, what: str) -> None:
            if not agrees:
                raise MismatchError(f"{what} differ for the actions {move} {_where(place)}")

        moved, before = place.state.clone(), place.state.player_return(0)
        moved.apply_actions(move)
        probs, ends = zip(*after_chance(moved), strict=True)
        self.compared += len(ends)
        tables, entry = self.listed.tables, (place.listed, *move)
        require(list(probs) == [x for x in tables.prob[entry].tolist() if x], "the chance outcomes")
        rewards, successors, terminal = (
            table[entry][: len(ends)].tolist()
            for table in (tables.reward, tables.successor, tables.terminal)
        )
        require(terminal == [end.is_terminal() for end in ends], "the endings")
        self.endings += any(terminal)
        paid = [self._reward(before, end) for end in ends]
        require(self.rules.same_rewards(paid, rewards), "the rewards")
        places: list[_Place | None] = []
        for end, successor, over in zip(ends, successors, terminal, strict=True):
            require(over or self.listed.key(end) == self.listed.keys[successor], "the next states")
            goes_on = not over and place.moves + 1 < self.most_moves
            places.append(self._keep(_Place(end, successor, place.moves + 1)) if goes_on else None)
        return list(zip(probs, places, strict=True))

    def _reward(self, before: float, state: State) -> float:
        """The change in player 0's return, which must agree with all else that the game reports."""
        row, col = state.returns()
        slack = 1e-6 * max(abs(row), abs(before)) + 1e-12  # a game may add up in float32
        if abs(row + col) > slack:
            raise ValueError(f"the game must be zero-sum, but its returns can be {row} and {col}")
        if self.pays_on_the_way and abs(state.rewards()[0] - (row - before)) > slack:
            raise ValueError(
                f"the game's rewards do not add up to its returns: a reward of {state.rewards()[0]}"
                f" takes player 0 from {before} to {row}"
            )
        return row - before

    def _keep(self, place: _Place) -> _Place:
        if place.listed not in self.archive:
            self.reached.append(place.listed)
        self.arrivals[place.listed] += 1
        if self.rng.random() * self.arrivals[place.listed] < 1:  # reservoir sampling
            self.archive[place.listed] = place
        return place


def _towards_the_end(tables: Tables) -> Int[np.ndarray, "S+1"]:
    """The next state on a shortest way to the end, which is state S. Negative if there is none."""
    from scipy import sparse  # slow to import, and rarely needed

    end, possible = len(tables.initial), tables.prob > 0
    sources = np.repeat(np.arange(end, dtype=np.int32), possible.sum((1, 2, 3)))
    targets = np.where(tables.terminal[possible], end, tables.successor[possible])
    edges = np.ones(len(sources), bool), (targets, sources)
    backwards = sparse.csr_array(edges, shape=(end + 1, end + 1))
    return sparse.csgraph.breadth_first_order(backwards, end)[1]


def _where(place: _Place) -> str:
    return f"on move {place.moves + 1}, in the state {shown(place.state)}"
