"""Small games in closed form."""

import functools
import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float, Real

from jaxmarl_minimax.solvers.certificate import MatrixSolution


def solve_2x2(payoff: Real[Array, "2 2"], dtype: DTypeLike) -> MatrixSolution:
    """Play the saddle point if there is one, and otherwise make the opponent indifferent."""
    payoff = payoff if jnp.issubdtype(payoff.dtype, jnp.floating) else payoff.astype(jnp.float64)
    a, b, c, d, unit = _rescaled(*(payoff[i, j] for i in range(2) for j in range(2)))
    top, bottom = _least(a, b), _least(c, d)
    left, right = _most(a, c), _most(b, d)
    maxmin = _most(top, bottom)
    saddle = maxmin >= _least(left, right)
    poison = jnp.where(jnp.isfinite(a + b + c + d), 0, jnp.nan).astype(a.dtype)

    def strategy(first: Array, second: Array, weight: Array, other: Array) -> tuple[Array, Array]:
        """Mix in proportion to two weights of one sign; at a saddle, take the safer action."""
        weight = jnp.where(saddle, first >= second, weight)
        other = jnp.where(saddle, second >= first, other)
        total = weight + other + poison
        return (weight / total).astype(dtype), (other / total).astype(dtype)

    p, not_p = strategy(top, bottom, d - c, a - b)
    q, not_q = strategy(-left, -right, d - b, a - c)

    # Measured from the maxmin, so that a large offset does not swamp the differences.
    a, b, c, d = a - maxmin, b - maxmin, c - maxmin, d - maxmin
    lower = _least(p * a + not_p * c, p * b + not_p * d)
    upper = _most(q * a + not_q * b, q * c + not_q * d)
    return MatrixSolution(
        value=unit * (maxmin + (lower + upper) / 2),
        row=jnp.stack([p, not_p]),
        col=jnp.stack([q, not_q]),
        gap=unit * jnp.abs(upper - lower),
    )


def _rescaled(a: Array, b: Array, c: Array, d: Array) -> tuple[Array, ...]:
    """In a unit, given last, at which sums of differences neither overflow nor underflow."""
    small = 2.0 ** (jnp.finfo(a.dtype).minexp // 2)

    def in_unit(unit: float) -> tuple[Array, ...]:
        return *(x * (1 / unit) for x in (a, b, c, d)), jnp.asarray(unit, a.dtype)

    def near_zero() -> tuple[Array, ...]:
        tiny = jnp.abs(b) + jnp.abs(c) + jnp.abs(d) < small
        return lax.cond(tiny, lambda: in_unit(small), lambda: in_unit(4))

    # In a kernel, the first branch is all that most games wait for.
    return lax.cond(jnp.abs(a) < small, near_zero, lambda: in_unit(4))


def _least(x: Array, y: Array) -> Array:
    """One instruction, where `jnp.minimum` takes several to pass NaN on."""
    return jnp.where(x < y, x, y)


def _most(x: Array, y: Array) -> Array:
    return jnp.where(x > y, x, y)


def equalise(payoff: Float[Array, "k k"]) -> Float[Array, "k"]:
    """The row strategy that leaves the column player indifferent (Shapley and Snow 1950).

    It is part of an equilibrium only if no probability is negative or NaN, which the caller checks.
    """
    rows = range(len(payoff))
    # The strategy is orthogonal to each of these: a column, less the first.
    conditions = [payoff[:, j] - payoff[:, 0] for j in rows[1:]]
    # So it is their cross product, whose entries are minors. These grow by Laplace's expansion.
    minors, subsets = conditions[0], [list(x) for x in itertools.combinations(rows, 1)]
    for order, condition in enumerate(conditions[1:], 2):
        smaller, subsets = subsets, [list(x) for x in itertools.combinations(rows, order)]
        terms = [
            _take(condition, [x[k] for x in subsets])
            * _take(minors, [smaller.index(x[:k] + x[k + 1 :]) for x in subsets])
            for k in range(order)
        ]
        minors = functools.reduce(lambda total, term: term - total, terms)
    weights = minors[::-1] * (-1.0) ** np.array(rows)
    return weights / weights.sum()


def _take(vector: Float[Array, "n"], positions: list[int]) -> Float[Array, "k"]:
    return vector.at[np.array(positions, np.int32)].get(mode="clip", wrap_negative_indices=False)
