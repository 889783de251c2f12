"""A game, a decision process or a chain, as one sparse row for each state and choice of actions."""

from typing import NamedTuple

import numpy as np
from jax import Array
from jaxtyping import Float, Int, Shaped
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
    largest_reward: float  # of any one outcome, however unlikely
    precision: float  # of the tables and policies that it is made from

    @classmethod
    def of(cls, game: Game, reward: Shaped[Array | np.ndarray, "S A B K"]) -> "Process":
        """The game's own, paying `reward`, and not yet discounted. Illegal actions end play."""
        prob, terminal = outcome_probabilities(game), np.asarray(game.terminal)
        rows, outcomes = np.nonzero(np.where(terminal, 0, prob).reshape(-1, prob.shape[-1]))
        data, targets = (
            np.reshape(x, (-1, prob.shape[-1]))[rows, outcomes] for x in (prob, game.successor)
        )
        moves = sparse.csr_array((data, (rows, targets)), (prob[..., 0].size, len(prob)))
        ending = (prob * terminal).sum(-1) + ~prob.any(-1)
        paid = np.asarray(reward, float)
        largest = float(abs(paid).max(where=prob > 0, initial=0))
        precision = float(np.finfo(game.reward.dtype).eps)
        return cls(_sum(prob * paid, -1, ending, precision), ending, moves, largest, precision)

    def discounted(self, loss: float) -> "Process":
        """With a discount of 1 - `loss`, which may be too close to 1 for float64."""
        going = self.moves.sum(1).reshape(self.ending.shape)
        return self._replace(ending=self.ending + loss * going, moves=self.moves * (1 - loss))

    def discounted_as(self, game: Game) -> "Process":
        return self.discounted(1 - float(game.discount))

    def mirrored(self) -> "Process":
        """Of a game: the column player takes the rows, and maximises."""
        rows = np.arange(self.reward.size).reshape(self.reward.shape).swapaxes(1, 2).ravel()
        reward, ending = -self.reward.swapaxes(1, 2), self.ending.swapaxes(1, 2)
        return self._replace(reward=reward, ending=ending, moves=self.moves[rows])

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
        reward = _sum(weights * self.reward, 1, ending, self.precision)
        return self._replace(reward=reward, ending=ending, moves=mixing @ self.moves)

    def chosen(self, choice: Int[np.ndarray, "S"]) -> "Process":
        """Of a decision process: the chain that takes one action in each state."""
        rows = np.arange(len(choice)) * self.reward.shape[1] + choice
        reward, ending = self.reward.flat[rows], self.ending.flat[rows]
        return self._replace(reward=reward, ending=ending, moves=self.moves[rows])

    def totals(self) -> Totals:
        """Of a chain that can end from every state."""
        rewards = np.column_stack([self.reward, abs(self.reward)])
        return Totals(*total_rewards(self.moves, self.ending, rewards).T)

    def advantages(self, values: Float[np.ndarray, "S"]) -> Float[np.ndarray, "S *actions"]:
        """What each choice gains over its state's value. Equal values cancel exactly."""
        source, target = self._links()
        gain = self._expected(values[target] - values[source])
        return self.reward + gain - self.ending * self._by_state(values)

    def rounding(self, sizes: Float[np.ndarray, "S"]) -> Float[np.ndarray, "S *actions"]:
        """How far `advantages` may be out, for values that are sums of terms of these sizes."""
        source, target = self._links()
        moved = self._expected((sizes[target] + sizes[source]) * (target != source))
        return ROUNDING * (abs(self.reward) + moved + self.ending * self._by_state(sizes))

    def shaped(self, potential: Float[np.ndarray, "S"], negligible: float) -> "Process":
        """The same problem, with every value lower by `potential` (Ng, Harada and Russell 1999)."""
        (source, target), reward = self._links(), self.advantages(potential)
        moved = self._expected(abs(potential[target] - potential[source]))
        terms = abs(self.reward) + moved + self.ending * self._by_state(abs(potential))
        return self._replace(
            reward=np.where(abs(reward) > ROUNDING * terms + negligible, reward, 0)
        )

    def _links(self) -> tuple[Int[np.ndarray, "N"], Int[np.ndarray, "N"]]:
        counts = np.diff(self.moves.indptr[:: self.reward[0].size])
        return np.arange(len(counts)).repeat(counts), self.moves.indices

    def _expected(self, by_link: Float[np.ndarray, "N"]) -> Float[np.ndarray, "S *actions"]:
        weights = self.moves.data * by_link
        return np.bincount(sources(self.moves), weights, self.reward.size).reshape(
            self.reward.shape
        )

    def _by_state(self, values: Float[np.ndarray, "S"]) -> np.ndarray:
        return values.reshape(-1, *[1] * (self.reward.ndim - 1))


def outcome_probabilities(game: Game) -> Float[np.ndarray, "S A B K"]:
    """In float64, summing to 1, or to 0 where an action is illegal."""
    legal = np.asarray(game.row_legal)[:, :, None] & np.asarray(game.col_legal)[:, None, :]
    prob = np.asarray(game.prob, float) * legal[..., None]
    return prob / np.where(legal, prob.sum(-1), 1)[..., None]


def start_value(game: Game, values: Float[np.ndarray, "S"]) -> float:
    """`values` averaged over the start distribution. Those of other states may be anything."""
    initial = np.asarray(game.initial, float)
    return np.average(values[initial > 0], weights=initial[initial > 0])


def _sum(terms: np.ndarray, axis: int, ending: np.ndarray, precision: float) -> np.ndarray:
    """Exactly 0 where the terms cancel but for rounding, which endless play would make infinite."""
    total, rounding = terms.sum(axis), np.where(ending > 0, 0, precision) + ROUNDING / 10
    return np.where(abs(total) > rounding * abs(terms).sum(axis), total, 0)
