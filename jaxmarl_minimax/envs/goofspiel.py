"""Goofspiel: Ross, "Goofspiel: the game of pure strategy", 1971.

The rules are written once, for NumPy or JAX (`xp`). `goofspiel` tabulates them for a small deck.
"""

import functools
import math
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import Step
from jaxmarl_minimax.core.numbered import Outcomes
from jaxmarl_minimax.core.pytree import Number, frozen, static
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.reachable import Codes, Expansion, reachable

Integers = Int[Array | np.ndarray, "..."]

_MOST_LISTED_CARDS = 6
_MOST_CARDS = 10  # 191 million states


class State(NamedTuple):
    """Three sets of cards, with bit i for card i + 1; and which prize shows, from the lowest."""

    row: Integers
    col: Integers
    prizes: Integers
    showing: Integers


class _Sets(NamedTuple):
    """The sets of cards, ranked among those of their size, and the states that they make.

    Attributes:
        size: Each set's.
        rank: Each set's.
        members: Each set's cards, from the lowest.
        ranked: The set of each size and rank.
        ways: How many sets have each size.
        first: The number of the first state with that many cards in hand.
    """

    size: Int[Array | np.ndarray, "sets"]
    rank: Int[Array | np.ndarray, "sets"]
    members: Int[Array | np.ndarray, "sets cards"]
    ranked: Int[Array | np.ndarray, "sizes sets"]
    ways: Int[Array | np.ndarray, "sizes"]
    first: Int[Array | np.ndarray, "sizes"]


@frozen
class Goofspiel:
    """Goofspiel as functions, for decks with too many states to list."""

    cards: int = static(default=9)
    discount: Number = 1.0

    def __post_init__(self) -> None:
        checks.check_count("cards", self.cards, 1, _MOST_CARDS)
        checks.check_number("discount", self.discount, 0, 1)

    def reset(self, key: Key[Array, ""]) -> State:
        suit = jnp.int32(2**self.cards - 1)
        return State(suit, suit, suit, jax.random.randint(key, (), 0, self.cards, jnp.int32))

    def observe(self, state: State) -> Float[Array, "features"]:
        """A flag for each card in each hand, in the deck, and showing."""
        showing = 1 << self._prize(jnp, state)
        sets = jnp.stack([state.row, state.col, state.prizes & ~showing, showing])
        return jnp.ravel(self._flags(jnp, sets)).astype(jnp.float32)

    def legal(self, state: State) -> tuple[Bool[Array, "cards"], Bool[Array, "cards"]]:
        return jnp.asarray(self._flags(jnp, state.row)), jnp.asarray(self._flags(jnp, state.col))

    def step(self, key: Key[Array, ""], state: State, row: Array, col: Array) -> Step:
        after, reward, left = self._play(jnp, state, row, col)
        showing = jax.random.randint(key, (), 0, jnp.maximum(left, 1), jnp.int32)
        return _step(after._replace(showing=showing), reward, left)

    def outcomes(self, state: State, row: Array, col: Array) -> Outcomes:
        after, reward, left = self._play(jnp, state, row, col)
        return [
            (_chance(jnp, k, left), _step(after._replace(showing=jnp.int32(k)), reward, left))
            for k in range(max(self.cards - 1, 1))
        ]

    @property
    def symmetric(self) -> bool:
        return True

    @property
    def state_count(self) -> int:
        return int(_sets(self.cards).first[0])

    def number(self, state: State) -> Integers:
        """By the cards played, then each hand, then the prizes, then the one that shows."""
        return self._number(jnp, state)

    def state_at(self, number: Integers) -> State:
        return self._state_at(jnp, number)

    def start_probability(self, state: State) -> Float[Array, ""]:
        return jnp.equal(state.prizes, 2**self.cards - 1) / self.cards

    def _play(
        self, xp: ModuleType, state: State, row: Integers, col: Integers
    ) -> tuple[State, Integers, Integers]:
        """The cards that remain, the reward, and how many prizes are left."""
        prize = self._prize(xp, state)
        played = zip(state[:3], (row, col, prize), strict=True)
        after = State._make([*(cards & ~(1 << card) for cards, card in played), state.showing])
        return after, (prize + 1) * xp.sign(row - col), self._sets(xp).size[after.prizes]

    def _prize(self, xp: ModuleType, state: State) -> Integers:
        return self._sets(xp).members[state.prizes, state.showing]

    def _flags(self, xp: ModuleType, cards: Integers) -> Bool[Array | np.ndarray, "... cards"]:
        return xp.stack([cards >> card & 1 for card in range(self.cards)], -1) == 1

    def _number(self, xp: ModuleType, state: State) -> Integers:
        sets = self._sets(xp)
        size, (row, col, prizes) = sets.size[state.prizes], (sets.rank[x] for x in state[:3])
        deal = (row * sets.ways[size] + col) * sets.ways[size] + prizes
        return sets.first[size] + deal * size + state.showing

    def _state_at(self, xp: ModuleType, number: Integers) -> State:
        sets = self._sets(xp)
        size = sum(xp.int32(number < first) for first in _sets(self.cards).first)
        deal, showing = divmod(number - sets.first[size], size)
        hands, prizes = divmod(deal, sets.ways[size])
        row, col = divmod(hands, sets.ways[size])
        return State._make([*(sets.ranked[size, rank] for rank in (row, col, prizes)), showing])

    def _sets(self, xp: ModuleType) -> _Sets:
        return _Sets._make(map(xp.asarray, _sets(self.cards)))


def goofspiel(cards: int = 5, discount: Number = 1) -> MarkovGame | Goofspiel:
    """Both sides bid a card for each prize in a shuffled deck. Action i is the card i + 1.

    With more than six cards it is a game of functions, which the solvers take too.
    """
    rules = Goofspiel(cards, discount)
    if cards > _MOST_LISTED_CARDS:
        return rules
    bids, draws = np.arange(cards, dtype=np.int32), np.arange(max(cards - 1, 1), dtype=np.int32)

    def expand(codes: Codes) -> Expansion:
        states = rules._state_at(np, codes)
        spread = State._make(x[:, None, None, None] for x in states)
        after, reward, left = rules._play(np, spread, bids[:, None, None], bids[:, None])
        following = rules._number(np, after._replace(showing=draws))
        moves = _chance(np, draws, left), reward.astype(np.int8), following, left == 0
        return Expansion._make([*moves, *(rules._flags(np, hand) for hand in states[:2])])

    tables, codes = reachable(bids, rules.state_count, expand)
    states, suit = rules._state_at(np, codes), range(1, cards + 1)
    prize = rules._prize(np, states)
    hands = [tuple(x for x in suit if hand >> (x - 1) & 1) for hand in range(2**cards)]
    held = (map(hands.__getitem__, x) for x in (*states[:2], states.prizes & ~(1 << prize)))
    names = zip(*held, (prize + 1).tolist(), strict=True)
    return MarkovGame(**tables, discount=discount).named(names, suit, suit)


def _chance(
    xp: ModuleType, showing: Integers | int, left: Integers
) -> Float[Array | np.ndarray, "..."]:
    """Of each prize's being next. The last move has one outcome."""
    return (showing < xp.maximum(left, 1)) / xp.maximum(left, 1)


def _step(state: State, reward: Integers, left: Integers) -> Step:
    return Step(state, jnp.asarray(reward, float), jnp.equal(left, 0), jnp.bool(False))


@functools.cache
def _sets(cards: int) -> _Sets:
    flags = np.arange(2**cards)[:, None] >> np.arange(cards) & 1
    size = flags.sum(1)
    of_size = size == np.arange(cards + 1)[:, None]
    rank = of_size.cumsum(1)[size, np.arange(len(size))] - 1
    members, ranked = (np.argsort(~x, stable=True) for x in (flags == 1, of_size))
    ways = np.array([math.comb(cards, k) for k in range(cards + 1)])
    states = ways**3 * np.arange(cards + 1)
    first = states.sum() - states.cumsum()
    return _Sets._make(x.astype(np.int32) for x in (size, rank, members, ranked, ways, first))
