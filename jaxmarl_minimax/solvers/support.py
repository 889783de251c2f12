"""Solving a game again on the few actions that were played in it before."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jaxmarl_minimax.kernels import Index, indices, read
from jaxmarl_minimax.solvers.certificate import Equilibrium
from jaxmarl_minimax.solvers.closed_form import equalise


def solve_on_support(
    known: Equilibrium, payoff: Float[Array, "m n"]
) -> tuple[Equilibrium, Bool[Array, ""]]:
    """The solution on up to three of `known`'s actions a side, and whether it solves the game."""
    (rows, size), (cols, _) = _played(known.row), _played(known.col)
    origin = read(payoff, rows[0], cols[0])

    def entry(i: int, j: int) -> Array:
        return (read(payoff, rows[i], cols[j]) - origin) * (size > max(i, j))

    subgame = jnp.array([[entry(i, j) for j in range(3)] for i in range(3)])
    value, x, y = equalise(subgame, size)

    # In float32, this allows a gap of at most 8e-6 of the payoff range.
    rounding = 4 * jnp.finfo(payoff.dtype).eps
    slack = rounding * jnp.abs(subgame).sum()
    wins = _mix(x, rows, lambda i: read(payoff, i) - origin)
    losses = _mix(y, cols, lambda j: read(payoff.T, j) - origin)
    proven = (wins >= value - slack).all() & (losses <= value + slack).all()
    for odds in (x, y):
        proven &= (odds >= 0).all() & (jnp.abs(odds.sum() - 1) <= rounding)
    row = _mix(x, rows, lambda i: indices(len(known.row)) == i)
    col = _mix(y, cols, lambda j: indices(len(known.col)) == j)
    return Equilibrium(origin + value, row, col), proven


def _played(strategy: Float[Array, "n"]) -> tuple[list[Index], Index]:
    """Three actions that `strategy` plays, with the last repeated if need be; and their count."""
    actions, played = indices(len(strategy)), strategy > 0
    count = played.sum(dtype=jnp.int32)
    last = jnp.where(played, actions, 0).max()
    first = jnp.where(played, actions, len(strategy) - 1).min()
    between = jnp.where(played, actions, 0).sum(dtype=jnp.int32) - first - last
    return [first, jnp.where(count == 3, between, last), last], count


def _mix(odds: Float[Array, "k"], actions: list[Index], of: Callable[[Index], Array]) -> Array:
    first, *rest = (odds[k] * of(action) for k, action in enumerate(actions))
    return sum(rest, first)
