"""The proof that comes with every answer: what each strategy guarantees against any reply."""

from jax import Array
from jaxtyping import Float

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
