"""The games that papers use beside soccer. `docs/games.md` gives their rules."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
from jaxtyping import ArrayLike, Int

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.listing import MOST_OUTCOMES
from jaxmarl_minimax.envs.markov_game import MarkovGame

_MOST_ACTIONS = 1000

Ring = tuple[int, int, int]  # each side's coins, and the wrestler's place
Hand = tuple[int, ...]
Cards = tuple[Hand, Hand, Hand, int]  # hands, deck, prize showing


def big_match(discount: ArrayLike = 0.9) -> MarkovGame:
    """Once the row player plays top, that round's payoff repeats for ever."""
    reward = [np.eye(2), np.ones((2, 2)), np.zeros((2, 2))]
    successor = np.array([[[1, 2], [0, 0]], np.full((2, 2), 1), np.full((2, 2), 2)])
    return MarkovGame.from_dense(reward, np.eye(3)[successor], discount=discount)


def oshi_zumo(
    coins: int = 5, size: int = 2, min_bid: int = 0, discount: ArrayLike = 1
) -> MarkovGame:
    """Both sides bid from their coins, and the higher bid pushes the wrestler one place."""
    checks.check_count("coins", coins, 1, 50)
    checks.check_count("size", size, 1, 5)
    checks.check_count("min_bid", min_bid, 0, coins)

    def bids(ring: Ring) -> tuple[range, range]:
        row, col = (range(min(min_bid, purse), purse + 1) for purse in ring[:2])
        return row, col

    def outcomes(ring: Ring, a: int, b: int) -> Iterator[tuple[float, float, Ring | None]]:
        row, col, place = after = ring[0] - a, ring[1] - b, ring[2] + (a > b) - (a < b)
        over = abs(place) > size or row == col == 0
        yield (1, (place > 0) - (place < 0), None) if over else (1, 0, after)

    start, actions = (coins, coins, 0), range(coins + 1)
    return MarkovGame.from_rules(start, outcomes, actions, actions, legal=bids, discount=discount)


def goofspiel(cards: int = 5, discount: ArrayLike = 1) -> MarkovGame:
    """Both sides bid a card for each prize in a shuffled deck. Action i is the card i + 1."""
    checks.check_count("cards", cards, 1, 6)
    suit = tuple(range(1, cards + 1))

    @functools.cache
    def without(hand: Hand, card: int) -> Hand:
        return tuple(other for other in hand if other != card)

    def outcomes(table: Cards, a: int, b: int) -> Iterator[tuple[float, float, Cards | None]]:
        row, col, deck, prize = table
        reward = prize * ((a > b) - (a < b))
        if not deck:
            yield 1, reward, None
        for card in deck:
            yield (
                1 / len(deck),
                reward,
                (without(row, a), without(col, b), without(deck, card), card),
            )

    start = {(suit, suit, without(suit, prize), prize): 1 / cards for prize in suit}
    return MarkovGame.from_rules(
        start, outcomes, suit, suit, legal=lambda table: table[:2], discount=discount
    )


def blotto(
    troops: int = 5, fields: int = 3, repeated: bool = False, discount: ArrayLike = 0.9
) -> MarkovGame:
    """Both sides spread their troops, and whoever takes more fields wins."""
    checks.check_count("troops", troops, 1, _MOST_ACTIONS)
    checks.check_count("fields", fields, 1, 20)
    ways = math.comb(troops + fields - 1, troops)
    checks.check_count("the number of ways to spread the troops", ways, 1, _MOST_ACTIONS)
    spreads = blotto_spreads(troops, fields)
    payoff = np.sign(np.sign(spreads[:, None] - spreads[None]).sum(-1))
    return MarkovGame.from_matrix(payoff, repeated=repeated, discount=discount)


def blotto_spreads(troops: int, fields: int) -> Int[np.ndarray, "actions fields"]:
    """The troops that each action puts on each field."""
    postings = itertools.combinations_with_replacement(range(fields), troops)
    return np.array([np.bincount(posting, minlength=fields) for posting in postings])


def random_game(
    seed: int = 0,
    states: int = 100,
    rows: int = 3,
    cols: int = 3,
    outcomes: int = 3,
    ending: float = 0.05,
    illegal: float = 0.0,
    discount: ArrayLike = 0.9,
) -> MarkovGame:
    """Uniform rewards in [-1, 1] and uniform successors.

    `ending` is the share of outcomes that are terminal, and `illegal` that of actions.
    """
    sizes = {"states": states, "rows": rows, "cols": cols, "outcomes": outcomes}
    for name, size in sizes.items():
        checks.check_count(name, size)
    checks.check_count(" * ".join(sizes), math.prod(sizes.values()), 1, MOST_OUTCOMES)
    checks.check_count("seed", seed, 0)
    checks.check_number("ending", ending, 0, 1)
    checks.check_number("illegal", illegal, 0, 1)
    rng, shape = np.random.default_rng(seed), tuple(sizes.values())

    def legal(actions: int) -> np.ndarray:
        draws = rng.random((states, actions))
        return (draws >= illegal) | (draws == draws.max(1, keepdims=True))

    return MarkovGame(
        reward=rng.uniform(-1, 1, shape),
        successor=rng.integers(states, size=shape),
        prob=rng.dirichlet(np.ones(outcomes), shape[:-1]),
        terminal=rng.random(shape) < ending,
        row_legal=legal(rows),
        col_legal=legal(cols),
        initial=rng.dirichlet(np.ones(states)),
        discount=discount,
    )
