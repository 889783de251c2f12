"""Matrix games of any size, by a float64 simplex whose every answer is checked."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Int, Real

from jaxmarl_minimax.kernels import Index, indices, read
from jaxmarl_minimax.solvers.certificate import (
    EXACT_GAP,
    MatrixSolution,
    Scalar,
    rounding_gap,
    value_bounds,
)
from jaxmarl_minimax.solvers.tableau import Tableau, greatest

# Ties and near ties can lead a simplex astray in any precision. If the duality gap says so, it
# tries again from another first pivot, and later on payoffs jittered by noise, which breaks the
# ties and moves the gap by at most twice its size. Both figures are shares of the payoff range.
_NOISE, _ACCEPTED_GAP = np.transpose(
    [*[(0, EXACT_GAP)] * 4, (1e-13, EXACT_GAP), (1e-11, 1e-10), (1e-9, 1e-8), *[(1e-7, 5e-7)] * 5]
)
_UNIT = 16  # so that no difference overflows, and no reciprocal of one underflows
_OUTLIER = 2.0**10  # times larger than the payoffs that matter
_DETERRENT = 2.0**26  # a penalty of this relative size is as good as any larger one
_NEGLIGIBLE = 2.0**-18  # the most probability that can go to an action with such a penalty


def solve_by_simplex(payoff: Real[Array, "m n"], dtype: DTypeLike) -> MatrixSolution:
    """Solve one game, for strategies in `dtype`. Needs the 64-bit types of a kernel."""
    game = _Centred.of(payoff)
    safe = (payoff >= payoff.max(0).min()).all(1)

    def saddle_point() -> MatrixSolution:
        row = indices(len(safe)) == _first(safe)
        col = indices(payoff.shape[1]) == game.minmax_column
        return MatrixSolution(jnp.float64(0), row.astype(dtype), col.astype(dtype), jnp.float64(0))

    found = lax.cond(
        safe.any() & jnp.isfinite(game.spread),
        saddle_point,
        lambda: _solve_at_every_scale(game, dtype),
    )
    value, gap = _UNIT * (game.minmax + found.value), _UNIT * found.gap
    return MatrixSolution(value, found.row, found.col, gap)


class _Centred(NamedTuple):
    """Payoffs less the pure minmax, which no penalty moves. None exceeds `spread`.

    All are in `_UNIT`s.
    """

    payoff: Float[Array, "m n"]
    minmax: Scalar
    minmax_column: Index
    spread: Scalar

    @classmethod
    def of(cls, payoff: Real[Array, "m n"]) -> "_Centred":
        ceilings = payoff.max(0)
        column, minmax = _first(ceilings == ceilings.min()), jnp.float64(ceilings.min()) / _UNIT
        centred = jnp.float64(payoff) / _UNIT - minmax
        return cls(centred, minmax, column, greatest(jnp.abs(centred)))


class _Descent(NamedTuple):
    """The next game to try is clipped at `reach`: at `level`, and then at a deterrent above it."""

    best: MatrixSolution
    level: Scalar
    reach: Scalar


def _solve_at_every_scale(game: _Centred, dtype: DTypeLike) -> MatrixSolution:
    """Solve a game with no saddle point.

    A huge penalty would take all the precision of a pivot. So unless the answer is accurate to the
    payoffs that it meets, the largest are clipped, and each new answer is judged on the real game.
    """
    centred, spread = game.payoff, game.spread

    def descend(search: _Descent) -> _Descent:
        best, level, reach = search
        clipped = jnp.where(centred < reach, jnp.where(centred > -reach, centred, -reach), reach)
        rounding = rounding_gap(dtype) * jnp.where(reach > level, 1 / _DETERRENT, 1)
        found = _solve_unit(clipped * (1 / reach), game.minmax_column, rounding, dtype)
        found = MatrixSolution(found.value * reach, found.row, found.col, found.gap * reach)

        def assess() -> _Descent:
            kept = _better(best, _unclipped(found, centred, reach))
            width = -centred.T.min(0).max()
            smaller = greatest(jnp.where(jnp.abs(centred) < level / _OUTLIER, jnp.abs(centred), 0))
            deterrent = (reach == level) & (level * _DETERRENT < spread)
            lower = jnp.where(level > width * _OUTLIER, 2 * jnp.maximum(smaller, width), 0)
            following = jnp.where(deterrent, level * _DETERRENT, lower)
            done = _accurate(kept, centred, jnp.abs(game.minmax))
            return _Descent(kept, jnp.where(deterrent, level, lower), jnp.where(done, 0, following))

        ordinary = (reach == spread) & (-found.value * _OUTLIER > spread)
        return lax.cond(ordinary, lambda: _Descent(found, level, jnp.float64(0)), assess)

    start = _Descent(_unsolved(centred.shape, dtype), spread, spread)
    return lax.while_loop(lambda x: (x.reach > 0) & jnp.isfinite(x.reach), descend, start).best


def _unclipped(
    found: MatrixSolution, centred: Float[Array, "m n"], reach: Scalar
) -> MatrixSolution:
    """A clipped game's answer, with its gap in the real one."""

    def deterred(strategy: Float[Array, "k"], worst: Float[Array, "k"]) -> Float[Array, "k"]:
        dropped = (worst > reach) & (strategy < _NEGLIGIBLE)
        kept = jnp.where(dropped, 0, jnp.float64(strategy))
        return jnp.where(dropped.any(), (kept / kept.sum()).astype(strategy.dtype), strategy)

    row, col = deterred(found.row, -centred.T.min(0)), deterred(found.col, centred.max(0))
    row, col = lax.optimization_barrier((row, col))
    lower, upper = _guarantee(row, centred), -_guarantee(col, -centred.T)
    value = jnp.minimum(jnp.maximum(found.value, lower), upper)
    return MatrixSolution(value, row, col, jnp.abs(upper - lower))


def _accurate(
    found: MatrixSolution, centred: Float[Array, "m n"], offset: Scalar
) -> Bool[Array, ""]:
    """Whether a tiny relative change to each payoff would close the gap."""
    slack = (EXACT_GAP + rounding_gap(found.row.dtype)) * jnp.abs(centred)
    lower, upper = (
        _guarantee(found.row, centred + slack),
        -_guarantee(found.col, (slack - centred).T),
    )
    return upper - lower <= rounding_gap(jnp.float64) * offset


def _guarantee(strategy: Float[Array, "m"], payoff: Float[Array, "m n"]) -> Scalar:
    """Sums down columns are far less code than sums along rows, which matters in a rare branch."""
    return (jnp.float64(strategy)[:, None] * payoff).sum(0).min()


def _solve_unit(
    unit: Float[Array, "m n"], column: Index, rounding: Scalar, dtype: DTypeLike
) -> MatrixSolution:
    """Solve a game with payoffs from -1 to 1, bringing in `column` first.

    Rounding the strategies to `dtype` may widen the gap by `rounding`.
    """

    def unproven(search: tuple[Array, MatrixSolution]) -> Array:
        attempts, best = search
        accepted = read(jnp.asarray(_ACCEPTED_GAP), jnp.maximum(attempts - 1, 0)) + rounding
        return (attempts < len(_NOISE)) & ~(best.gap <= accepted)

    def attempt(search: tuple[Array, MatrixSolution]) -> tuple[Array, MatrixSolution]:
        attempts, best = search
        start = lax.cond(
            attempts > 0, lambda: Tableau.of(_jitter(unit, attempts)), lambda: Tableau.of(unit)
        )
        first = lax.rem(column + attempts, np.int32(unit.shape[1]))
        end = start.optimised(first)
        row, col = end.strategies(dtype)
        lower, upper = value_bounds(unit, row.astype(jnp.float64), col.astype(jnp.float64))
        value = jnp.minimum(jnp.maximum(end.value, lower - rounding), upper + rounding)
        return attempts + 1, _better(best, MatrixSolution(value, row, col, jnp.abs(upper - lower)))

    return lax.while_loop(unproven, attempt, (jnp.int32(0), _unsolved(unit.shape, dtype)))[1]


def _better(best: MatrixSolution, found: MatrixSolution) -> MatrixSolution:
    keep = (best.gap < found.gap) | jnp.isnan(found.gap)
    return jax.tree.map(lambda old, new: jnp.where(keep, old, new), best, found)


def _unsolved(shape: tuple[int, ...], dtype: DTypeLike) -> MatrixSolution:
    nan, (m, n) = jnp.float64(jnp.nan), shape
    return MatrixSolution(nan, jnp.full(m, nan, dtype), jnp.full(n, nan, dtype), nan)


def _first(flags: Bool[Array, "n"]) -> Index:
    return jnp.where(flags, indices(len(flags)), len(flags) - 1).min()


def _jitter(unit: Float[Array, "m n"], attempt: Int[Array, ""]) -> Float[Array, "m n"]:
    """Add noise that is the same for every game, and different at each attempt."""
    bits = jnp.arange(unit.size, dtype=jnp.uint32).reshape(unit.shape) + (jnp.uint32(attempt) << 27)
    for _ in range(3):
        bits = (bits ^ (bits >> 15)) * np.uint32(0x9E3779B1)
    return unit + bits.astype(jnp.float64) * (read(jnp.asarray(_NOISE), attempt) / 2**32)
