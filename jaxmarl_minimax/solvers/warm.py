"""Keeping an equilibrium up to date as payoffs change one at a time, from inside a kernel.

Most changes leave it as it was, and most of the rest move it only a little. Both cases can be
proved at a fraction of the cost of solving afresh.
"""

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jaxmarl_minimax.kernels import Index, read, rewrite_if, write
from jaxmarl_minimax.solvers.certificate import Equilibrium
from jaxmarl_minimax.solvers.matrix import copy_legal, solve_legal, solve_one
from jaxmarl_minimax.solvers.support import (
    LARGEST_SUPPORT,
    solve_on_support,
    support_size,
)
from jaxmarl_minimax.solvers.tracking import Masks, Packed, Tracker

Change = tuple[Index, Index, Float[Array, ""]]  # a row, a column, and their new payoff
Guess = tuple[Equilibrium, Bool[Array, ""]]  # and whether it is proven

_TRACKED_FROM = 7  # actions a side; with fewer, too many equilibria have a closed form


def blank_trackers(states: int, m: int, n: int) -> Packed | None:
    """What `revise` needs to keep for each state, besides its equilibrium."""
    return Packed.blank(states, m, n) if min(m, n) >= _TRACKED_FROM else None


@jax.jit  # so that two players share one trace
def revise(
    known: Equilibrium,
    payoff: Float[Array, "m n"],
    masks: Masks,
    change: Change,
    trackers: Packed | None,
    state: Index,
    stale: Bool[Array, ""] | bool = False,
) -> tuple[Equilibrium, Packed | None]:
    """An equilibrium once `change` is made to `payoff`, given a `known` one from before.

    Only the tracker of `state` is used, and only once its equilibrium has no closed form. If
    `stale`, other payoffs have changed as well, and `known` is no more than a guess.
    """
    chex.assert_shape(list(known), [(), payoff.shape[:1], payoff.shape[1:]])
    i, j, new = change
    old, fresh = read(payoff, i, j), jnp.logical_not(stale)

    def changed() -> Float[Array, "m n"]:
        return write(payoff, new, i, j)

    def legal() -> Float[Array, "m n"]:
        return changed() if masks is None else copy_legal(changed(), *masks)

    def afresh() -> Equilibrium:
        solution = solve_one(changed()) if masks is None else solve_legal(changed(), *masks)
        return Equilibrium(solution.value, solution.row, solution.col)

    # Solving a 2x2 game costs no more than proving that there is no need to.
    if payoff.shape == (2, 2):
        return lax.cond((new == old) & fresh, lambda: known, afresh), None
    stands = fresh & _survives(known, payoff, masks, change)

    def in_closed_form() -> Guess:
        return lax.cond(
            stands, lambda: (known, True), lambda: solve_on_support(known, legal(), masks)
        )

    def follow(packed: Packed) -> tuple[Packed, Guess]:
        tracker = packed.unpacked().changed(i, j, old, new)
        tracker, *guess = lax.cond(
            stands, lambda: (tracker, known, True), lambda: tracker.solved(legal(), known.value)
        )
        return tracker.packed(), tuple(guess)

    if trackers is None:
        guess, proven = in_closed_form()
        return lax.cond(proven, lambda: guess, afresh), None
    tracked = read(trackers.scale, state) != 0
    trackers, (guess, proven) = rewrite_if(tracked & fresh, follow, in_closed_form, trackers, state)
    found = lax.cond(proven, lambda: guess, afresh)
    begins = (tracked & stale) | ~proven & (tracked | (support_size(found.row) > LARGEST_SUPPORT))
    trackers, _ = rewrite_if(
        begins, lambda _: (Tracker.of(legal(), masks).packed(), None), lambda: None, trackers, state
    )
    return found, trackers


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
        rounding = jnp.abs(value) * jnp.finfo(value.dtype).eps
        row_edge = ((read(payoff, i) - value) * col).sum() + (new - old) * read(col, j)
        col_edge = ((value - read(payoff.T, j)) * row).sum() - (new - old) * read(row, i)
        row_stays_out = row_unplayed & (col_unplayed | (new < old) | (row_edge <= -rounding))
        col_stays_out = col_unplayed & ((new > old) | (col_edge <= -rounding))
        # An outlier may have excused some rounding, so the proof lapses if one has shrunk much.
        # This payoff was no outlier if the corner's is as far out.
        corner_counts = (i + j > 0) & (masks is None or masks[0][0] & masks[1][0])
        corner = jnp.where(corner_counts, payoff[0, 0], value)
        far = jnp.abs(old - value) / 16
        same_scale = (jnp.abs(new - value) >= far) | (jnp.abs(corner - value) >= far)
        return (new == old) | (jnp.isfinite(new) & same_scale & (row_stays_out | col_stays_out))

    # This branch is the hard one to predict. On its own, it need not wait for `new`.
    return lax.cond(row_unplayed | col_unplayed, stays_out, lambda: new == old)
