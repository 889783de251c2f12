"""A game, a decision process or a chain, as one sparse row for each state and choice of actions."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jaxmarl_minimax.solvers.bellman import ROUNDING, Game
from jaxmarl_minimax.solvers.direct.elimination import sources, total_rewards


class Totals(NamedTuple):
    """Expected sums of rewards, and of their sizes, which say how much rounding the first holds."""

    values: Float[np.ndarray, "S"]
    sizes: Float[np.ndarray, "S"]


class Process(NamedTuple):
    """`moves` has a row for each entry of `reward`. With `ending`, each row sums to 1."""

    reward: Float[np.ndarray, "S *actions"]
    ending: Float[np.ndarray, "S *actions"]
    moves: sparse.csr_array

    @classmethod
    def of(cls, game: Game, reward: Float[np.ndarray, "S A B K"]) -> "Process":
        """The game's own, paying `reward`, and not yet discounted. Illegal actions end play."""
        prob, terminal = outcome_probabilities(game), np.asarray(game.terminal)
        rows, outcomes = np.nonzero(np.where(terminal, 0, prob).reshape(-1, prob.shape[-1]))
        data, targets = (
            np.reshape(x, (-1, prob.shape[-1]))[rows, outcomes] for x in (prob, game.successor)
        )
        moves = sparse.csr_array((data, (rows, targets)), (prob[..., 0].size, len(prob)))
        ending = (prob * terminal).sum(-1) + ~prob.any(-1)
        return cls(_sum(prob * reward, -1), ending, moves)

    def discounted(self, loss: float) -> "Process":
        """With a discount of 1 - `loss`, which may be too close to 1 for float64."""
        going = self.moves.sum(1).reshape(self.ending.shape)
        return Process(self.reward, self.ending + loss * going, self.moves * (1 - loss))

    def discounted_as(self, game: Game) -> "Process":
        return self.discounted(1 - float(game.discount))

    def mirrored(self) -> "Process":
        """Of a game: the column player takes the rows, and maximises."""
        rows = np.arange(self.reward.size).reshape(self.reward.shape).swapaxes(1, 2).ravel()
        return Process(-self.reward.swapaxes(1, 2), self.ending.swapaxes(1, 2), self.moves[rows])

    def played(self, policy: Float[np.ndarray, "S A"]) -> "Process":
        """What is left once the first axis of actions follows `policy`."""
        policy = policy / policy.sum(1, keepdims=True, dtype=float)
        shape, others = self.reward.shape, self.reward[0, 0].size
        weights = np.broadcast_to(policy.reshape(shape[:2] + (1,) * (len(shape) - 2)), shape)
        old = np.flatnonzero(weights)
        new = old // (shape[1] * others) * others + old % others
        mixing = sparse.csr_array(
            (weights.flat[old], (new, old)), (shape[0] * others, weights.size)
        )
        ending = (weights * self.ending).sum(1)
        return Process(_sum(weights * self.reward, 1), ending, mixing @ self.moves)

    def chosen(self, choice: Int[np.ndarray, "S"]) -> "Process":
        """Of a decision process: the chain that takes one action in each state."""
        rows = np.arange(len(choice)) * self.reward.shape[1] + choice
        return Process(self.reward.flat[rows], self.ending.flat[rows], self.moves[rows])

    def totals(self) -> Totals:
        """Of a chain that can end from every state."""
        rewards = np.column_stack([self.reward, abs(self.reward)])
        return Totals(*total_rewards(self.moves, self.ending, rewards).T)

    def advantages(
        self, totals: Totals
    ) -> tuple[Float[np.ndarray, "S *actions"], Float[np.ndarray, "S *actions"]]:
        """What each choice gains over its state's value, and how much of that may be rounding.

        Moves between states of equal value count for nothing, so that a rare way out still shows.
        """
        (values, sizes), shape, rows = totals, self.reward.shape, sources(self.moves)
        source, target = rows // self.reward[0].size, self.moves.indices
        gain, doubt = values[target] - values[source], ROUNDING * (sizes[target] + sizes[source])
        weight = np.where(abs(gain) > doubt, self.moves.data, 0)
        gain, doubt = (
            np.bincount(rows, weight * x, self.reward.size).reshape(shape) for x in (gain, doubt)
        )
        value, size = (x.reshape(-1, *[1] * (len(shape) - 1)) for x in totals)
        advantage = self.reward + gain - self.ending * value
        return advantage, doubt + ROUNDING * (abs(self.reward) + self.ending * size)


def outcome_probabilities(game: Game) -> Float[np.ndarray, "S A B K"]:
    """In float64, summing to 1, or to 0 where an action is illegal."""
    legal = np.asarray(game.row_legal)[:, :, None] & np.asarray(game.col_legal)[:, None, :]
    prob = np.asarray(game.prob, float) * legal[..., None]
    return prob / np.where(legal, prob.sum(-1), 1)[..., None]


def start_value(game: Game, values: Float[np.ndarray, "S"]) -> float:
    """`values` averaged over the start distribution. Those of other states may be anything."""
    initial = np.asarray(game.initial, float)
    return np.average(values[initial > 0], weights=initial[initial > 0])


def _sum(terms: np.ndarray, axis: int) -> np.ndarray:
    """Exactly 0 where the terms cancel: play without end would make rounding's trace infinite."""
    total = terms.sum(axis)
    return np.where(abs(total) > ROUNDING / 10 * abs(terms).sum(axis), total, 0)
