"""Solving a game again in closed form: on the few actions played before, or at a saddle point."""

import functools

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jaxmarl_minimax.kernels import Index, indices, read
from jaxmarl_minimax.solvers.certificate import Equilibrium, rounding_gap
from jaxmarl_minimax.solvers.closed_form import equalise
from jaxmarl_minimax.solvers.tracking import Masks

LARGEST_SUPPORT = 4


def support_size(strategy: Float[Array, "n"]) -> Index:
    return (strategy > 0).sum(dtype=jnp.int32)


def _saddle_point(payoff: Float[Array, "m n"], masks: Masks) -> tuple[Equilibrium, Bool[Array, ""]]:
    """A pure equilibrium, and whether there is one."""
    ceilings = payoff.max(0)
    value = ceilings.min()
    rows, cols = (payoff >= value).all(1), ceilings == value
    if masks is not None:
        rows, cols = rows & masks[0], cols & masks[1]
    row, col = (indices(len(x)) == jnp.where(x, indices(len(x)), 0).max() for x in (rows, cols))
    found = Equilibrium(value, row.astype(payoff.dtype), col.astype(payoff.dtype))
    return found, rows.any() & jnp.isfinite(payoff).all()


def solve_on_support(
    known: Equilibrium, payoff: Float[Array, "m n"], masks: Masks
) -> tuple[Equilibrium, Bool[Array, ""]]:
    """A solution in closed form, and whether it is proven. Illegal actions must be copies.

    It is the one on the actions that `known` plays, if that holds, and otherwise a saddle point.
    """
    size = jnp.minimum(support_size(known.row), support_size(known.col))
    sizes = range(2, min(*payoff.shape, LARGEST_SUPPORT) + 1)
    solvers = [functools.partial(_equalised, known, payoff, k) for k in sizes]
    guess, proven = lax.switch(size - 1, [lambda: (known, False), *solvers])
    return lax.cond(proven, lambda: (guess, proven), lambda: _saddle_point(payoff, masks))


def _equalised(
    known: Equilibrium, payoff: Float[Array, "m n"], size: int
) -> tuple[Equilibrium, Bool[Array, ""]]:
    """On the first `size` actions that each side plays."""
    rows, cols = _played(known.row, size), _played(known.col, size)
    origin = known.value
    by_row, by_col = _lines(payoff, rows) - origin, _lines(payoff.T, cols) - origin
    subgames = _lines(by_row.T, cols).T, _lines(by_col.T, rows).T
    x, y = (equalise(jnp.float64(game)).astype(payoff.dtype) for game in subgames)
    terms = x * subgames[0][:, 0]
    value = terms.sum()

    # Each payoff may be out by its own rounding, so a huge one that is not met excuses nothing.
    rounding = rounding_gap(payoff.dtype)
    wins = (x[:, None] * (by_row + rounding * jnp.abs(by_row))).sum(0)
    losses = (y[:, None] * (by_col - rounding * jnp.abs(by_col))).sum(0)
    slack = rounding * jnp.abs(terms).sum()
    proven = (wins >= value - slack).all() & (losses <= value + slack).all()
    for weights in (x, y):
        proven &= (weights >= 0).all() & (weights.sum() > 0.5)
    row, col = _placed(x, rows, len(known.row)), _placed(y, cols, len(known.col))
    return Equilibrium(origin + value, row, col), proven


def _played(strategy: Float[Array, "n"], count: int) -> list[Index]:
    """The first `count` actions that `strategy` plays."""
    so_far = lax.cumsum((strategy > 0).astype(jnp.int32))
    return [(so_far <= k).sum(dtype=jnp.int32) for k in range(count)]


def _lines(matrix: Float[Array, "m n"], chosen: list[Index]) -> Float[Array, "k n"]:
    return jnp.stack([read(matrix, i) for i in chosen])


def _placed(weights: Float[Array, "k"], actions: list[Index], count: int) -> Float[Array, "count"]:
    return jnp.where(jnp.stack(actions)[:, None] == indices(count)[None], weights[:, None], 0).sum(
        0
    )
