"""Keeping an equilibrium up to date as payoffs change one at a time, from inside a kernel.

Most changes leave it as it was, and most of the rest keep the same few actions in play. Both cases
can be proved at a fraction of the cost of a simplex.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxmarl_minimax.kernels import read
from jaxmarl_minimax.solvers.closed_form import equalise_3x3, solve_2x2
from jaxmarl_minimax.solvers.matrix import copy_legal, solve_legal, solve_one

Index = Int[Array, ""]


class Equilibrium(NamedTuple):
    value: Float[Array, ""]
    row: Float[Array, "m"]
    col: Float[Array, "n"]


def survives(
    known: Equilibrium, payoff: Float[Array, "m n"], i: Index, j: Index, change: Float[Array, ""]
) -> Bool[Array, ""]:
    """Whether an equilibrium of `payoff` is sure to remain one when `change` is added at (i, j).

    It does if row i or column j is never played, and does not become worth playing. The test has no
    tolerance, so errors cannot build up over many changes.
    """
    value, row, col = known
    rounding = jnp.abs(value) * jnp.finfo(value.dtype).eps
    row_odds, col_odds = read(row, i), read(col, j)
    row_edge = ((read(payoff, i) - value) * col).sum() + change * col_odds
    col_edge = ((value - read(payoff.T, j)) * row).sum() - change * row_odds
    row_stays_out = (row_odds == 0) & ((col_odds == 0) | (change < 0) | (row_edge <= -rounding))
    col_stays_out = (col_odds == 0) & ((change > 0) | (col_edge <= -rounding))
    return (change == 0) | (jnp.isfinite(change) & (row_stays_out | col_stays_out))


def solve_again(
    known: Equilibrium,
    payoff: Float[Array, "m n"],
    masks: tuple[Bool[Array, "m"], Bool[Array, "n"]] | None,
) -> Equilibrium:
    """An equilibrium of `payoff`, trying first the actions that `known` plays."""

    def afresh() -> Equilibrium:
        solution = solve_one(payoff) if masks is None else solve_legal(payoff, *masks)
        return Equilibrium(solution.value, solution.row, solution.col)

    if payoff.shape == (2, 2):
        return afresh()
    playable = payoff if masks is None else copy_legal(payoff, *masks)
    proven, guess = lax.cond(
        (known.row > 0).sum(dtype=jnp.int32) <= 2,
        lambda: _on_support(known, playable, 2),
        lambda: _on_support(known, playable, 3),
    )
    return lax.cond(proven, lambda: guess, afresh)


def _on_support(
    known: Equilibrium, payoff: Float[Array, "m n"], size: int
) -> tuple[Bool[Array, ""], Equilibrium]:
    """Solve the subgame on `size` played actions a side, and test that against the whole game."""
    rows, cols = _played(known.row, size), _played(known.col, size)
    origin = read(payoff, rows[0], cols[0])
    subgame = jnp.stack([jnp.stack([read(payoff, i, j) for j in cols]) for i in rows]) - origin
    if size == 2:
        solution = solve_2x2(subgame)
        value, x, y = solution.value, solution.row, solution.col
    else:
        value, x, y = equalise_3x3(subgame)

    # In float32, this allows a gap of at most 8e-6 of the payoff range.
    slack = 4 * jnp.finfo(payoff.dtype).eps * jnp.abs(subgame).sum()
    wins = _mix(x, rows, lambda i: read(payoff, i) - origin)
    losses = _mix(y, cols, lambda j: read(payoff.T, j) - origin)
    holds = (wins >= value - slack).all() & (losses <= value + slack).all()
    row = _mix(x, rows, lambda i: _actions(known.row) == i)
    col = _mix(y, cols, lambda j: _actions(known.col) == j)
    return holds & (x >= 0).all() & (y >= 0).all(), Equilibrium(origin + value, row, col)


def _played(strategy: Float[Array, "n"], size: int) -> list[Index]:
    """The first `size - 1` actions that `strategy` plays, and the last. They may repeat."""
    actions = _actions(strategy)
    last = jnp.where(strategy > 0, actions, 0).max()
    first = jnp.where(strategy > 0, actions, last).min()
    second = jnp.where((strategy > 0) & (actions > first), actions, last).min()
    return [first, second][: size - 1] + [last]


def _mix(odds: Float[Array, "k"], actions: list[Index], of: Callable[[Index], Array]) -> Array:
    first, *rest = (odds[k] * of(action) for k, action in enumerate(actions))
    return sum(rest, first)


def _actions(strategy: Float[Array, "n"]) -> Int[Array, "n"]:
    return jnp.arange(len(strategy), dtype=jnp.int32)
