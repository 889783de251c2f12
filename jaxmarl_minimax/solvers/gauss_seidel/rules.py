"""What a sweep does in one state, given its stage game."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, PyTree

from jaxmarl_minimax.kernels import Index
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.certificate import Scalar, Side
from jaxmarl_minimax.solvers.gauss_seidel.stages import Legal
from jaxmarl_minimax.solvers.matrix import solve_legal

Payoffs = Float[Array, "A B"]
Strategies = tuple[Float[Array, "A"], Float[Array, "B"]]


class SweepSettings(NamedTuple):
    """What all states share in one sweep.

    Attributes:
        backwards: Whether to start from the highest number.
        tolerance: As for `solve_game`.
        horizon: The steps for which a residual lasts.
        floor: The least stakes that a state is measured by.
        spread: The range of the values.
        looseness: The duality gap at which a stage game is solved again, in `allowed` changes.
        proves: Whether a `Reply` looks for a bound.
    """

    backwards: Bool[Array, ""]
    tolerance: Scalar
    horizon: Scalar
    floor: Scalar
    spread: Scalar
    looseness: Scalar
    proves: Bool[Array, ""]

    def allowed(self, stakes: Scalar) -> Scalar:
        """How far a value may still move, once it has converged."""
        sizes = jnp.maximum(stakes, self.floor)
        return bellman.allowed_change(self.tolerance, self.horizon, sizes, self.spread)


class Update(NamedTuple):
    """A state's new value, and whatever its rule keeps for the next sweep.

    `error` bounds the value's distance from the exact backup. `stakes` is the expected size of the
    payoff in the stage game.
    """

    value: Scalar
    error: Scalar
    stakes: Scalar
    kept: PyTree


Rule = Callable[[Payoffs, Legal, Scalar, PyTree, SweepSettings], Update]


def maxmin(
    q: Payoffs, legal: Legal, old: Scalar, kept: Strategies, orders: SweepSettings
) -> Update:
    """Shapley's backup. The last strategies stand for as long as they are nearly optimal."""

    def stakes(row: Array, col: Array) -> Scalar:
        return ((row[:, None] * jnp.abs(q)).sum(0) * col).sum()

    def solved() -> Update:
        found = solve_legal(q, *legal)
        strategies = found.row.astype(kept[0].dtype), found.col.astype(kept[1].dtype)
        return Update(found.value, jnp.float64(0), stakes(found.row, found.col), strategies)

    row, col = map(bellman.normalised, kept)  # NaN until there are any
    wins, losses = (row[:, None] * q).sum(0), (col[:, None] * q.T).sum(0)
    gap = jnp.where(legal[0], losses, -jnp.inf).max() - jnp.where(legal[1], wins, jnp.inf).min()
    standing = Update((wins * col).sum(), gap, stakes(row, col), kept)
    stands = gap <= orders.looseness * orders.allowed(standing.stakes)
    return lax.cond(stands, lambda: standing, solved)


@dataclasses.dataclass(frozen=True)
class Reply:
    """Bellman's backup for the opponent of `player`. It keeps that policy, and the best action.

    In a proof, a value moves only if the opponent can do better than it, and then by a margin.
    So once a sweep moves none, the policy is proven to be worth them (Hartmanns and Kaminski 2020).
    """

    player: Side

    def __call__(
        self,
        q: Payoffs,
        legal: Legal,
        old: Scalar,
        kept: tuple[Float[Array, "actions"], Index],
        orders: SweepSettings,
    ) -> Update:
        sign, q, replies = (1, q, legal[1]) if self.player == "row" else (-1, -q.T, legal[0])
        policy = bellman.normalised(kept[0])[:, None]
        terms = policy * q
        worth = jnp.where(replies, terms.sum(0), jnp.inf)
        best, choice = worth.min(), lax.argmin(worth, 0, np.int32)
        stakes = jnp.abs(terms).sum(0)[choice]
        bound = jnp.where(best >= sign * old, sign * old, best - orders.allowed(stakes))
        best = jnp.where(orders.proves, bound, best)
        return Update(sign * best, jnp.float64(0), stakes, (kept[0], choice))
