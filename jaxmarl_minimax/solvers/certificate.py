"""The proof that comes with every answer: what each strategy guarantees against any reply."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxmarl_minimax.kernels import read
from jaxmarl_minimax.pytree import frozen

Scalar = Float[Array, ""]


@frozen
class MatrixSolution:
    """An equilibrium of a zero-sum matrix game in which the row player maximises.

    Attributes:
        value: The row player's payoff at equilibrium.
        row: The row player's maxmin strategy.
        col: The column player's minmax strategy.
        gap: The duality gap `max(A @ col) - min(row @ A)`. It bounds the error in the value, and
            what either strategy gives away to a best response.
    """

    value: Float[Array, "*batch"]
    row: Float[Array, "*batch m"]
    col: Float[Array, "*batch n"]
    gap: Float[Array, "*batch"]


def value_bounds(
    payoff: Float[Array, "m n"], row: Float[Array, "m"], col: Float[Array, "n"]
) -> tuple[Scalar, Scalar]:
    """The least that `row` can win and the most that `col` can lose: the value lies between."""
    # Not `@`, which a GPU would round to TF32.
    return (row[:, None] * payoff).sum(0).min(), (payoff * col[None, :]).sum(1).max()


def survives_change(
    payoff: Float[Array, "m n"],
    value: Scalar,
    row: Float[Array, "m"],
    col: Float[Array, "n"],
    i: Int[Array, ""],
    j: Int[Array, ""],
    change: Scalar,
) -> Bool[Array, ""]:
    """Whether an equilibrium of `payoff` is sure to remain one when `change` is added at (i, j).

    It does if row i or column j is never played, and does not become worth playing. The test has no
    tolerance, so errors cannot build up over many changes.
    """
    rounding = jnp.abs(value) * jnp.finfo(value.dtype).eps
    row_odds, col_odds = read(row, i), read(col, j)
    row_edge = ((read(payoff, i) - value) * col).sum() + change * col_odds
    col_edge = ((value - read(payoff.T, j)) * row).sum() - change * row_odds
    row_stays_out = (row_odds == 0) & ((col_odds == 0) | (change < 0) | (row_edge <= -rounding))
    col_stays_out = (col_odds == 0) & ((change > 0) | (col_edge <= -rounding))
    return (change == 0) | (jnp.isfinite(change) & (row_stays_out | col_stays_out))
