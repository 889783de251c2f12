"""Keeping an equilibrium up to date as payoffs change one at a time, from inside a kernel.

Most changes leave it as it was, and most of the rest move it only a little. Both cases can be
proved at a fraction of the cost of solving afresh.
"""

from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxmarl_minimax.kernels import Index, read, write
from jaxmarl_minimax.solvers.certificate import Equilibrium
from jaxmarl_minimax.solvers.matrix import copy_legal, solve_legal, solve_one
from jaxmarl_minimax.solvers.support import solve_on_support
from jaxmarl_minimax.solvers.tracking import Masks, Packed, Tracker

Change = tuple[Index, Index, Float[Array, ""]]  # a row, a column, and their new payoff
Held = TypeVar("Held")

_TRACKED_FROM = 7  # actions a side; with fewer, too many equilibria have a closed form


def blank_trackers(states: int, m: int, n: int) -> Packed | None:
    """What `revise` needs to keep for each state, besides its equilibrium."""
    return Packed.blank(states, m, n) if min(m, n) >= _TRACKED_FROM else None


def revise(
    known: tuple[Equilibrium, Packed | None],
    payoff: Float[Array, "m n"],
    masks: Masks,
    change: Change,
    held: Held,
) -> tuple[tuple[Equilibrium, Packed | None], Held]:
    """What is `known` of `payoff`, once `change` is made.

    XLA copies a whole table unless the write to it visibly follows every read. Values that are
    passed through as `held` show that.
    """
    (equilibrium, packed), (i, j, new) = known, change
    old = read(payoff, i, j)
    tracker = None if packed is None else packed.unpacked().changed(i, j, old, new)

    def solve() -> tuple[tuple[Equilibrium, Tracker | None], Held]:
        solved = _solve_again(equilibrium, tracker, write(payoff, new, i, j), masks)
        return solved, lax.optimization_barrier(held)  # or JAX would take it round the branch

    # Solving a 2x2 game costs no more than proving that there is no need to.
    stands = new == old if payoff.shape == (2, 2) else _survives(equilibrium, payoff, masks, change)
    (equilibrium, tracker), held = lax.cond(stands, lambda: ((equilibrium, tracker), held), solve)
    return (equilibrium, None if tracker is None else tracker.packed()), held


def _survives(
    known: Equilibrium, payoff: Float[Array, "m n"], masks: Masks, change: Change
) -> Bool[Array, ""]:
    """Whether an equilibrium of `payoff` is sure to remain one once `change` is made.

    It does if that row or column is never played, and does not become worth playing. The test has
    no tolerance, so errors cannot build up over many changes.
    """
    (value, row, col), (i, j, new) = known, change
    old = read(payoff, i, j)
    row_unplayed, col_unplayed = read(row, i) == 0, read(col, j) == 0

    def stays_out() -> Array:
        corner_counts = (i + j > 0) & (masks is None or masks[0][0] & masks[1][0])
        rounding = jnp.abs(value) * jnp.finfo(value.dtype).eps
        row_edge = ((read(payoff, i) - value) * col).sum() + (new - old) * read(col, j)
        col_edge = ((value - read(payoff.T, j)) * row).sum() - (new - old) * read(row, i)
        row_stays_out = row_unplayed & (col_unplayed | (new < old) | (row_edge <= -rounding))
        col_stays_out = col_unplayed & ((new > old) | (col_edge <= -rounding))
        # The proof is relative to the payoff range, so it lapses if an outlier has shrunk much.
        # This payoff was no outlier if the corner's is as far out.
        corner = jnp.where(corner_counts, payoff[0, 0], value)
        reach = jnp.maximum(_magnitude(new - value), _magnitude(corner - value))
        same_scale = jnp.isfinite(new) & (reach >= _magnitude(old - value))
        return (new == old) | (same_scale & (row_stays_out | col_stays_out))

    # This branch is the hard one to predict. On its own, it need not wait for `new`.
    return lax.cond(row_unplayed | col_unplayed, stays_out, lambda: new == old)


def _solve_again(
    known: Equilibrium, tracker: Tracker | None, payoff: Float[Array, "m n"], masks: Masks
) -> tuple[Equilibrium, Tracker | None]:
    """Try the tracker, or else the actions that `known` plays, before starting afresh."""
    legal = payoff if masks is None else copy_legal(payoff, *masks)

    def afresh() -> tuple[Equilibrium, Tracker | None]:
        solution = solve_one(payoff) if masks is None else solve_legal(payoff, *masks)
        found = Equilibrium(solution.value, solution.row, solution.col)
        return found, None if tracker is None else Tracker.of(legal, masks)

    if payoff.shape == (2, 2):
        return afresh()
    if tracker is None:
        guess, proven = solve_on_support(known, legal)
    else:
        tracker, guess, proven = tracker.solved(legal)
    return lax.cond(proven, lambda: (guess, tracker), afresh)


def _magnitude(x: Float[Array, ""]) -> Int[Array, ""]:
    """The exponent of `x` in base 16, plus a constant."""
    return lax.bitcast_convert_type(jnp.abs(x).astype(jnp.float32), jnp.int32) >> 25
