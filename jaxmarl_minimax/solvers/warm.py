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
    known: Equilibrium, payoff: Float[Array, "m n"], i: Index, j: Index, new: Float[Array, ""]
) -> Bool[Array, ""]:
    """Whether an equilibrium of `payoff` is sure to remain one when entry (i, j) becomes `new`.

    It does if row i or column j is never played, and does not become worth playing. The test has no
    tolerance, so errors cannot build up over many changes.
    """
    (value, row, col), old = known, read(payoff, i, j)
    rounding = jnp.abs(value) * jnp.finfo(value.dtype).eps
    row_edge = ((jnp.where(_actions(col) == j, new, read(payoff, i)) - value) * col).sum()
    col_edge = ((value - jnp.where(_actions(row) == i, new, read(payoff.T, j))) * row).sum()
    row_unplayed, col_unplayed = read(row, i) == 0, read(col, j) == 0
    row_stays_out = row_unplayed & (col_unplayed | (new < old) | (row_edge <= -rounding))
    col_stays_out = col_unplayed & ((new > old) | (col_edge <= -rounding))
    # The proof is relative to the payoff range, so it lapses if an outlier has shrunk much.
    same_scale = jnp.isfinite(new) & (_magnitude(new - value) >= _magnitude(old - value))
    return (new == old) | (same_scale & (row_stays_out | col_stays_out))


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
    proven, guess = _on_support(known, payoff if masks is None else copy_legal(payoff, *masks))
    return lax.cond(proven, lambda: guess, afresh)


def _on_support(
    known: Equilibrium, payoff: Float[Array, "m n"]
) -> tuple[Bool[Array, ""], Equilibrium]:
    """Solve the subgame on up to three played actions a side, and test that on the whole game."""
    rows, cols = _played(known.row), _played(known.col)
    origin = read(payoff, rows[0], cols[0])
    subgame = jnp.stack([jnp.stack([read(payoff, i, j) for j in cols]) for i in rows]) - origin

    def two_a_side(subgame: Array) -> tuple[Array, Array, Array]:
        solution = solve_2x2(subgame[:2, :2])
        return solution.value, jnp.pad(solution.row, (0, 1)), jnp.pad(solution.col, (0, 1))

    value, x, y = lax.cond(rows[1] == rows[2], two_a_side, equalise_3x3, subgame)

    # In float32, this allows a gap of at most 8e-6 of the payoff range.
    rounding = 4 * jnp.finfo(payoff.dtype).eps
    slack = rounding * jnp.abs(subgame).sum()
    wins = _mix(x, rows, lambda i: read(payoff, i) - origin)
    losses = _mix(y, cols, lambda j: read(payoff.T, j) - origin)
    proven = (wins >= value - slack).all() & (losses <= value + slack).all()
    for odds in (x, y):
        proven &= (odds >= 0).all() & (jnp.abs(odds.sum() - 1) <= rounding)
    row = _mix(x, rows, lambda i: _actions(known.row) == i)
    col = _mix(y, cols, lambda j: _actions(known.col) == j)
    return proven, Equilibrium(origin + value, row, col)


def _played(strategy: Float[Array, "n"]) -> list[Index]:
    """The first, second and last actions that `strategy` plays. The last repeats if need be."""
    actions = _actions(strategy)
    last = jnp.where(strategy > 0, actions, 0).max()
    first = jnp.where(strategy > 0, actions, last).min()
    return [first, jnp.where((strategy > 0) & (actions > first), actions, last).min(), last]


def _mix(odds: Float[Array, "k"], actions: list[Index], of: Callable[[Index], Array]) -> Array:
    first, *rest = (odds[k] * of(action) for k, action in enumerate(actions))
    return sum(rest, first)


def _magnitude(x: Float[Array, ""]) -> Int[Array, ""]:
    """The exponent of `x` in base 16, plus a constant."""
    return lax.bitcast_convert_type(jnp.abs(x).astype(jnp.float32), jnp.int32) >> 25


def _actions(strategy: Float[Array, "n"]) -> Int[Array, "n"]:
    return jnp.arange(len(strategy), dtype=jnp.int32)
