"""Littman's soccer: "Markov games as a framework for multi-agent reinforcement learning", 1994.

The rules and the features are written once, for NumPy or JAX (`xp`). `soccer` tabulates them.
"""

import itertools
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import Step
from jaxmarl_minimax.core.numbered import Outcomes
from jaxmarl_minimax.core.pytree import Number, frozen, select, static, unchecked
from jaxmarl_minimax.envs.markov_game import MarkovGame

Integers = Int[Array | np.ndarray, "..."]

MOVES = {"N": (-1, 0), "S": (1, 0), "E": (0, 1), "W": (0, -1), "stand": (0, 0)}
MOST_CELLS = 700  # just under a million states
_STATES_AT_ONCE = 2048
_LONGEST_SIDE = 10_000
_NEAR = 3  # edges and opponents up to this far away have features of their own
_CLOSE_STARTS, _MEAN_TRAINING_STEPS = 0.7, 64


class State(NamedTuple):
    """Each player's cell, numbered row by row from the top left, and who has the ball: 0 for A."""

    a: Integers
    b: Integers
    holder: Integers


@frozen
class LargeSoccer:
    """Soccer as functions, for pitches with too many states to list.

    Attributes:
        anywhere: Whether games start with the players anywhere, as they do in training.
    """

    rows: int = static(default=40)
    cols: int = static(default=50)
    discount: Number = 0.98
    anywhere: bool = static(default=False)

    def __post_init__(self) -> None:
        checks.check_count("rows", self.rows, 1, _LONGEST_SIDE)
        checks.check_count("cols", self.cols, 2, _LONGEST_SIDE)
        checks.check_number("discount", self.discount, 0, 1)
        checks.check_flag("anywhere", self.anywhere)

    def reset(self, key: Key[Array, ""]) -> State:
        cells = self.rows * self.cols
        limits = jnp.array([cells, cells - 1, 2], jnp.int32)
        a, b, holder = jax.random.randint(key, (3,), 0, limits, jnp.int32)
        if not self.anywhere:
            return State._make([*map(jnp.int32, self._kick_off()), holder])
        return State(a, b + (b >= a), holder)

    def observe(self, state: State) -> Float[Array, "features"]:
        return jnp.asarray(self._features(jnp, state))

    def legal(self, state: State) -> tuple[Bool[Array, "5"], Bool[Array, "5"]]:
        return jnp.ones(len(MOVES), bool), jnp.ones(len(MOVES), bool)

    def step(self, key: Key[Array, ""], state: State, row: Array, col: Array) -> Step:
        either = (step for _, step in self.outcomes(state, row, col))
        return select(jax.random.bernoulli(key), *either)

    def outcomes(self, state: State, row: Array, col: Array) -> Outcomes:
        either = (self._play(jnp, state, (row, col), first) for first in (0, 1))
        return [
            (0.5, Step(after, jnp.asarray(goal, float), jnp.not_equal(goal, 0), jnp.bool(False)))
            for after, goal in either
        ]

    @property
    def symmetric(self) -> bool:
        """Turning the pitch round swaps the players."""
        return True

    @property
    def state_count(self) -> int:
        return 2 * self.rows * self.cols * (self.rows * self.cols - 1)

    def number(self, state: State) -> Integers:
        """By A's cell, then B's, then who has the ball."""
        a, b, holder = state
        return (a * (self.rows * self.cols - 1) + b - (b > a)) * 2 + holder

    def state_at(self, number: Integers) -> State:
        a, other = divmod(number // 2, self.rows * self.cols - 1)
        return State(a, other + (other >= a), number % 2)

    def start_probability(self, state: State) -> Float[Array | np.ndarray, "..."] | float:
        if self.anywhere:
            return 1 / self.state_count
        a, b = self._kick_off()
        return ((state.a == a) & (state.b == b)) / 2

    def for_training(self) -> list["_ExploringStarts"]:
        """From the kick-off alone, random play would never reach a goal."""
        return [_ExploringStarts(unchecked(self, anywhere=True))]

    def _kick_off(self) -> tuple[int, int]:
        b = (self.rows // 2) * self.cols + self.cols // 4
        return self.rows * self.cols - 1 - b, b

    def _play(
        self, xp: ModuleType, state: State, actions: tuple[Integers, Integers], first: int
    ) -> tuple[State, Integers]:
        """Both moves, `first`'s first, and the reward."""
        *cells, holder = state
        down, right = xp.asarray(list(MOVES.values()), xp.int32).T
        mouth, reward = goal_rows(self.rows), xp.int8(0)
        for mover in (first, 1 - first):
            row, col = xp.divmod(cells[mover], self.cols)
            row, col = row + down[actions[mover]], col + right[actions[mover]]
            in_goal = (row >= mouth.start) & (row < mouth.stop) & (col == (-1, self.cols)[mover])
            reward = xp.where((reward == 0) & (holder == mover) & in_goal, 1 - 2 * mover, reward)
            on_pitch = (row >= 0) & (row < self.rows) & (col >= 0) & (col < self.cols)
            blocked = on_pitch & (row * self.cols + col == cells[1 - mover])
            holder = xp.where(blocked, 1 - mover, holder)
            cells[mover] = xp.where(on_pitch & ~blocked, row * self.cols + col, cells[mover])
        return State(cells[0], cells[1], holder), reward

    def _features(
        self, xp: ModuleType, state: State
    ) -> Float[Array | np.ndarray, "*batch features"]:
        """Places to scale, with flags for what is near. Their number is the same on any pitch."""
        places = (a_row, a_col), (b_row, b_col) = [xp.divmod(x, self.cols) for x in state[:2]]
        mouth, features = goal_rows(self.rows), [2 * state.holder - 1]
        for row, col in places:
            wide = row - xp.clip(row, mouth.start, mouth.stop - 1)
            features += [4 * row / self.rows - 2, 4 * col / self.cols - 2, 4 * wide / self.rows]
            features += [wide == 0, row == 0, row == self.rows - 1]
            features += [gap == k for gap in (col, self.cols - 1 - col) for k in range(_NEAR)]
        for gap in (b_row - a_row, b_col - a_col):
            features += [xp.clip(gap, -_NEAR, _NEAR) == k for k in range(-_NEAR, _NEAR + 1)]
        return xp.stack([feature.astype(xp.float32) for feature in features], -1)


@frozen
class _ExploringStarts:
    """Short games that start anywhere, most often with the players close to each other.

    It wraps the game, so that a subclass's rules hold in training too.
    """

    env: LargeSoccer

    @property
    def discount(self) -> Number:
        return self.env.discount

    def reset(self, key: Key[Array, ""]) -> State:
        (start_key, offset_key), rows, cols = jax.random.split(key), self.env.rows, self.env.cols
        start, (coin, *offsets) = self.env.reset(start_key), jax.random.uniform(offset_key, (3,))
        down, right = ((x * (2 * _NEAR + 1)).astype(jnp.int32) - _NEAR for x in offsets)
        row, col = divmod(start.a, cols)
        b = (row + down).clip(0, rows - 1) * cols + (col + right).clip(0, cols - 1)
        return start._replace(b=jnp.where((coin < _CLOSE_STARTS) & (b != start.a), b, start.b))

    def observe(self, state: State) -> PyTree:
        return self.env.observe(state)

    def legal(self, state: State) -> tuple[Bool[Array, "A"], Bool[Array, "B"]]:
        return self.env.legal(state)

    def step(self, key: Key[Array, ""], state: State, row: Array, col: Array) -> Step:
        step = self.env.step(key, state, row, col)
        _, cut = jax.random.uniform(key, (2,))  # the first draw is the game's own
        return step._replace(truncated=step.truncated | (cut < 1 / _MEAN_TRAINING_STEPS))


def soccer(rows: int = 4, cols: int = 5, discount: Number = 0.9) -> MarkovGame:
    """A, the row player, scores on the left; B scores on the right. The moves go in random order.

    States are ordered by A's cell, then B's, then who has the ball, A first; cells are numbered
    row by row from the top left. Actions are N, S, E, W and stand.
    """
    rules, cells = LargeSoccer(rows, cols, discount), rows * cols
    if cells > MOST_CELLS:
        raise ValueError(
            f"rows * cols is {cells:,}, and soccer's tables hold at most {MOST_CELLS} cells;"
            " large-soccer has no such limit"
        )

    states = rules.state_at(np.arange(rules.state_count, dtype=np.int32))
    shape = rules.state_count, len(MOVES), len(MOVES), 2
    reward, successor = np.empty(shape, np.int8), np.empty(shape, np.int32)
    # With a few states at a time, and as the last axis, NumPy works on long rows that are in cache.
    actions = np.arange(len(MOVES))[:, None, None], np.arange(len(MOVES))[:, None]
    for start, first in itertools.product(range(0, len(reward), _STATES_AT_ONCE), (0, 1)):
        some = slice(start, start + _STATES_AT_ONCE)
        after, goal = rules._play(np, State._make(x[some] for x in states), actions, first)
        for table, entries in (reward, goal), (successor, rules.number(after)):
            table[some, :, :, first] = entries.transpose(2, 0, 1)
    return MarkovGame(
        reward,
        successor,
        np.full(reward.shape, 0.5, np.float32),
        reward != 0,
        initial=rules.start_probability(states),
        discount=discount,
        observations=rules._features(np, states),
    )


def positions(cells: int) -> tuple[Int[np.ndarray, "S"], ...]:
    """Each state's cell of A, cell of B, and who has the ball: 0 for A."""
    return np.nonzero(np.dstack([~np.eye(cells, dtype=bool)] * 2))


def goal_rows(rows: int) -> range:
    return range(rows // 4, rows - rows // 4)
