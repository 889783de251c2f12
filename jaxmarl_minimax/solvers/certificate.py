"""The proof that comes with every answer: what each strategy guarantees against any reply."""

from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import ArrayLike, Bool, Float, Int

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.pytree import frozen

Scalar = Float[Array, ""]
Side = Literal["row", "col"]

EXACT_GAP = 5e-13  # the share of the payoff range that float64 pivots may lose


@frozen
class MatrixSolution:
    """An equilibrium of a zero-sum matrix game in which the row player maximises.

    Attributes:
        value: The row player's payoff at equilibrium. A NumPy float64 where float32 is too coarse.
        row: The row player's maxmin strategy.
        col: The column player's minmax strategy.
        gap: The duality gap `max(A @ col) - min(row @ A)`. It bounds the error in the value, and
            what either strategy gives away to a best response.
    """

    value: Float[Array, "*batch"]
    row: Float[Array, "*batch m"]
    col: Float[Array, "*batch n"]
    gap: Float[Array, "*batch"]


@frozen
class GameSolution:
    """An equilibrium of a Markov game. Unless `converged`, the values are NaN.

    Attributes:
        value: The row player's expected discounted payoff, from the start distribution.
        values: The same from each state.
        q: The same after each joint action; 0 where that is illegal. None without tables.
        row: The row player's maxmin policy.
        col: The column player's minmax policy.
        lower: What `row` is shown to win at least, against a best response, from the start.
        upper: What `col` is shown to lose at most. The game's value lies between the two.
        gap: `upper - lower`.
        residual: The most that any value moved in the last iteration.
        iterations: How many it took.
        converged: Whether the values have settled and the gap is small.
    """

    value: Scalar
    values: Float[Array, "S"]
    q: Float[Array, "S A B"] | None
    row: Float[Array, "S A"]
    col: Float[Array, "S B"]
    lower: Scalar
    upper: Scalar
    gap: Scalar
    residual: Scalar
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]


class Equilibrium(NamedTuple):
    """What a learner keeps of a solution."""

    value: Scalar
    row: Float[Array, "m"]
    col: Float[Array, "n"]


def allowed_gap(tolerance: ArrayLike) -> Float[Array | np.ndarray, ""]:
    """The widest gap of a Markov game that has converged, as a share of the rewards at stake."""
    xp = jnp if checks.is_traced(tolerance) else np
    return xp.asarray(xp.maximum(1e-4, 10 * tolerance))


def allowed_share(tolerance: ArrayLike, discount: Scalar) -> Scalar:
    """`allowed_gap`, and what policies lose by being rounded to the type of `discount`."""
    steps = jnp.where(discount < 1, 1 / (1 - jnp.float64(discount)), 1)
    return allowed_gap(tolerance) + rounding_gap(discount.dtype) * steps


def rounding_gap(dtype: DTypeLike) -> float:
    """The share of the payoff range that is lost by rounding both strategies to `dtype`."""
    return 4 * float(jnp.finfo(dtype).eps)


def value_bounds(
    payoff: Float[Array, "m n"], row: Float[Array, "m"], col: Float[Array, "n"]
) -> tuple[Scalar, Scalar]:
    """The least that `row` can win and the most that `col` can lose: the value lies between."""
    # Not `@`, which a GPU would round to TF32.
    return (row[:, None] * payoff).sum(0).min(), (payoff * col[None, :]).sum(1).max()
