"""The proof that comes with every answer: what each strategy guarantees against any reply."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from jaxmarl_minimax.pytree import frozen

Scalar = Float[Array, ""]

EXACT_GAP = 5e-13  # the share of the payoff range that float64 pivots may lose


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


class Equilibrium(NamedTuple):
    """What a learner keeps of a solution."""

    value: Scalar
    row: Float[Array, "m"]
    col: Float[Array, "n"]


def rounding_gap(dtype: DTypeLike) -> float:
    """The share of the payoff range that is lost by rounding both strategies to `dtype`."""
    return 4 * float(jnp.finfo(dtype).eps)


def value_bounds(
    payoff: Float[Array, "m n"], row: Float[Array, "m"], col: Float[Array, "n"]
) -> tuple[Scalar, Scalar]:
    """The least that `row` can win and the most that `col` can lose: the value lies between."""
    # Not `@`, which a GPU would round to TF32.
    return (row[:, None] * payoff).sum(0).min(), (payoff * col[None, :]).sum(1).max()
