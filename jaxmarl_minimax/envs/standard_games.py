"""The games that papers use beside soccer. `docs/games.md` gives their rules."""

import itertools
import math

import numpy as np
from jaxtyping import ArrayLike, Bool, Int

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.listing import MOST_OUTCOMES
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.reachable import Codes, Expansion, reachable

_MOST_ACTIONS = 1000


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

    bids, shape = np.arange(coins + 1, dtype=np.int32), (coins + 1, coins + 1, 2 * size + 1)
    a, b = bids[:, None, None], bids[:, None]

    def rings(codes: Codes) -> tuple[Codes, ...]:
        """Each side's coins, and the wrestler's place."""
        row, col, place = (x.astype(np.int32) for x in np.unravel_index(codes, shape))
        return row, col, place - size

    def code(row: ArrayLike, col: ArrayLike, place: ArrayLike) -> Int[np.ndarray, "..."]:
        return np.asarray((row * shape[1] + col) * shape[2] + (place + size))

    def legal(purses: Codes) -> Bool[np.ndarray, "states bids"]:
        return (bids >= np.minimum(min_bid, purses)[:, None]) & (bids <= purses[:, None])

    def expand(codes: Codes) -> Expansion:
        ring = rings(codes)
        row, col, place = (x[:, None, None, None] for x in ring)
        row, col, place = row - a, col - b, place.astype(np.int8) + np.sign(a - b).astype(np.int8)
        over = (abs(place) > size) | ((row == 0) & (col == 0))
        moves = np.ones((1, 1, 1, 1), np.int8), np.sign(place) * over, code(row, col, place), over
        return Expansion._make([*moves, *map(legal, ring[:2])])

    tables, codes = reachable(code(coins, coins, 0)[None], math.prod(shape), expand)
    names = zip(*(x.tolist() for x in rings(codes)), strict=True)
    return MarkovGame(**tables, discount=discount).named(names, range(coins + 1), range(coins + 1))


def blotto(
    troops: int = 5, fields: int = 3, repeated: bool = False, discount: ArrayLike = 0.9
) -> MarkovGame:
    """Both sides spread their troops, and whoever takes more fields wins."""
    checks.check_count("troops", troops, 1, _MOST_ACTIONS)
    checks.check_count("fields", fields, 1, 20)
    ways = math.comb(troops + fields - 1, troops)
    checks.check_count("the number of ways to spread the troops", ways, 1, _MOST_ACTIONS)
    spreads = blotto_spreads(troops, fields)
    margins: np.ndarray = spreads[:, None] - spreads[None]
    lead: np.ndarray = np.sign(margins).sum(-1)
    payoff = np.sign(lead)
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
