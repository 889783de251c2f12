"""Small games in closed form."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float, Real

from jaxmarl_minimax.pytree import in_any_run
from jaxmarl_minimax.solvers.certificate import MatrixSolution
from jaxmarl_minimax.solvers.scaling import is_tiny, rescaled, shrunk


def solve_2x2(payoff: Real[Array, "2 2"], dtype: DTypeLike) -> MatrixSolution:
    """From inside a kernel, for strategies in `dtype`."""
    return _closed_form(*rescaled(payoff), dtype)


def solve_each_2x2(payoff: Float[Array, "*batch 2 2"], dtype: DTypeLike) -> MatrixSolution:
    """In lockstep, where a branch costs every game both its sides. So tiny games wait their turn."""

    def unless_tiny(payoff: Float[Array, "2 2"]) -> MatrixSolution:
        scaled, unit = shrunk(payoff)
        found = _closed_form(scaled, unit, dtype)
        return dataclasses.replace(found, gap=jnp.where(is_tiny(_size(scaled)), -1, found.gap))

    solvers = [unless_tiny, functools.partial(solve_2x2, dtype=dtype)]
    for _ in payoff.shape[:-2]:
        solvers = list(map(jax.vmap, solvers))
    found = solvers[0](payoff)
    return lax.cond(
        in_any_run((found.gap < 0).any()), lambda _: solvers[1](payoff), lambda x: x, found
    )


def _size(payoff: Float[Array, "2 2"]) -> Float[Array, ""]:
    """Spelt out, so that XLA runs a batch in one pass."""
    return sum(jnp.abs(payoff[i, j]) for i in range(2) for j in range(2))


def _closed_form(
    scaled: Float[Array, "2 2"], unit: Float[Array, ""], dtype: DTypeLike
) -> MatrixSolution:
    """Play the saddle point if there is one, and otherwise make the opponent indifferent."""
    a, b, c, d = (scaled[i, j] for i in range(2) for j in range(2))
    top, bottom = jnp.minimum(a, b), jnp.minimum(c, d)
    left, right = jnp.maximum(a, c), jnp.maximum(b, d)
    maxmin = jnp.maximum(top, bottom)
    saddle = maxmin >= jnp.minimum(left, right)
    poison = jnp.where(jnp.isfinite(a + b + c + d), 0, jnp.nan).astype(a.dtype)

    def strategy(first: Array, second: Array, odds: Array, against: Array) -> tuple[Array, Array]:
        """Mix at `odds` to `against`, which share a sign; at a saddle, take the safer action."""
        odds = jnp.where(saddle, first >= second, odds)
        against = jnp.where(saddle, second >= first, against)
        total = odds + against + poison
        return (odds / total).astype(dtype), (against / total).astype(dtype)

    p, not_p = strategy(top, bottom, d - c, a - b)
    q, not_q = strategy(-left, -right, d - b, a - c)

    # Measured from the maxmin, so that a large offset does not swamp the differences.
    a, b, c, d = a - maxmin, b - maxmin, c - maxmin, d - maxmin
    lower = jnp.minimum(p * a + not_p * c, p * b + not_p * d)
    upper = jnp.maximum(q * a + not_q * b, q * c + not_q * d)
    return MatrixSolution(
        value=unit * (maxmin + (lower + upper) / 2),
        row=jnp.stack([p, not_p]),
        col=jnp.stack([q, not_q]),
        gap=unit * jnp.abs(upper - lower),
    )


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
