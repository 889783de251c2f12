"""Matrix games of any size, by a float64 simplex whose every answer is checked.

With payoffs A scaled into [1, 3], the column player's problem is the linear programme

    maximise sum(y)  subject to  A y <= 1,  y >= 0.

It is feasible at y = 0, so it needs no first phase. Its optimum is 1 / value, and the row player's
strategy is its dual.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxmarl_minimax.kernels import read
from jaxmarl_minimax.solvers.certificate import MatrixSolution, value_bounds

_LEAST_GAIN = 1e-13
_LEAST_PIVOT = 1e-9
_LEAST_WEIGHT = 1e-14  # anything less is rounding, on an action that is not played
_STEEPEST_EDGE_ABOVE = 144  # payoffs; in smaller games it saves too few pivots to pay for itself

# Ties and near ties can lead a simplex astray in any precision. If the duality gap says so, it
# tries again from another first pivot, and later on payoffs jittered by noise, which breaks the
# ties and moves the gap by at most twice its size. Both figures are shares of the payoff range.
_NOISE, _ACCEPTED_GAP = np.transpose(
    [*[(0, 5e-13)] * 4, (1e-13, 5e-13), (1e-11, 1e-10), (1e-9, 1e-8), *[(1e-7, 5e-7)] * 5]
)


class _Tableau(NamedTuple):
    """A condensed tableau. Variables below m are the rows' slacks; m + j is column j's weight."""

    cells: Float[Array, "m+1 n+1"]
    basic: Int[Array, "m"]
    nonbasic: Int[Array, "n"]
    entering: Int[Array, ""]
    improvable: Bool[Array, ""]
    pivots: Int[Array, ""]


def solve_by_simplex(payoff: Float[Array, "m n"]) -> MatrixSolution:
    """Solve one game. Needs the 64-bit types of a kernel."""
    dtype = payoff.dtype
    halves = payoff.astype(jnp.float64) / 2  # so that the range cannot overflow
    origin = halves[0, 0]
    spread = _as_float(_as_bits(jnp.abs(halves - origin)).max())
    unit = (halves - origin) * jnp.where(spread > 0, 1 / spread, 0)
    rounding = 4 * float(jnp.finfo(dtype).eps)

    def unproven(search: tuple[Array, MatrixSolution]) -> Array:
        attempts, best = search
        accepted = read(jnp.asarray(_ACCEPTED_GAP), jnp.maximum(attempts - 1, 0)) + rounding
        return jnp.isfinite(spread) & (attempts < len(_NOISE)) & ~(best.gap <= accepted)

    def attempt(search: tuple[Array, MatrixSolution]) -> tuple[Array, MatrixSolution]:
        attempts, best = search
        posed = lax.cond(attempts > 0, _jitter, lambda unit, _: unit, unit, attempts)
        value, row, col = _optimise(posed, attempts)
        # The proof is of the rounded strategies; a GPU would skip the rounding if it were allowed.
        row, col = lax.optimization_barrier((row.astype(dtype), col.astype(dtype)))
        lower, upper = value_bounds(unit, row.astype(jnp.float64), col.astype(jnp.float64))
        value = jnp.minimum(jnp.maximum(value, lower - rounding), upper + rounding)
        found = MatrixSolution(value, row, col, jnp.abs(upper - lower))
        keep = (best.gap < found.gap) | jnp.isnan(found.gap)
        return attempts + 1, jax.tree.map(lambda old, new: jnp.where(keep, old, new), best, found)

    nan, (m, n) = jnp.float64(jnp.nan), payoff.shape
    nothing = MatrixSolution(nan, jnp.full(m, nan, dtype), jnp.full(n, nan, dtype), nan)
    _, best = lax.while_loop(unproven, attempt, (jnp.int32(0), nothing))
    value, gap = 2 * (origin + spread * best.value), 2 * (spread * best.gap)
    return MatrixSolution(value.astype(dtype), best.row, best.col, gap.astype(dtype))


def _jitter(unit: Float[Array, "m n"], attempt: Int[Array, ""]) -> Float[Array, "m n"]:
    """Add noise that is the same for every game, and different at each attempt."""
    bits = jnp.arange(unit.size, dtype=jnp.uint32).reshape(unit.shape) + (jnp.uint32(attempt) << 27)
    for _ in range(3):
        bits = (bits ^ (bits >> 15)) * np.uint32(0x9E3779B1)
    return unit + bits.astype(jnp.float64) * (read(jnp.asarray(_NOISE), attempt) / 2**32)


def _optimise(
    unit: Float[Array, "m n"], attempt: Int[Array, ""]
) -> tuple[Float[Array, ""], Float[Array, "m"], Float[Array, "n"]]:
    """The value and strategies at the vertex where pivoting stops, for payoffs in [-1, 1]."""
    m, n = unit.shape
    slacks, weights = jnp.arange(m, dtype=jnp.int32), jnp.arange(m, m + n, dtype=jnp.int32)
    constraints = jnp.pad(unit + 2, ((0, 0), (0, 1)), constant_values=1)
    objective = jnp.pad(jnp.full(n, -1.0), (0, 1))
    # Starting from the minmax column, most games with a saddle point take a single pivot.
    first = lax.rem(_largest(2 - unit.max(0))[0] + attempt, np.int32(n))
    cells = jnp.concatenate([constraints, objective[None]])
    start = _Tableau(cells, slacks, weights, first, jnp.bool(True), jnp.int32(0))
    end = lax.while_loop(lambda t: t.improvable & (t.pivots < 20 * (m + n)), _pivot, start)

    row = jnp.where(end.nonbasic[:, None] == slacks[None], end.cells[m, :n, None], 0).sum(0)
    col = jnp.where(end.basic[:, None] == weights[None], end.cells[:m, n, None], 0).sum(0)
    row, col = (jnp.where(x > _LEAST_WEIGHT, x, 0) for x in (row, col))
    return 1 / end.cells[m, n] - 2, row * (1 / row.sum()), col * (1 / col.sum())


def _pivot(tableau: _Tableau) -> _Tableau:
    cells, basic, nonbasic, entering, _, pivots = tableau
    m, n = len(basic), len(nonbasic)
    column = lax.dynamic_index_in_dim(cells, entering, 1, False, allow_negative_indices=False)
    # The ratio test, upside down. The tiny term gives a tie at zero to the largest pivot.
    pressure = column[:m] * (1 / (jnp.abs(cells[:m, n]) + 1e-15))
    leaving, _ = _largest(jnp.where(column[:m] > _LEAST_PIVOT, pressure, 0))

    # Shifting the pivot by one in each factor makes the whole exchange a rank-one update.
    is_leaving = jnp.arange(m + 1, dtype=jnp.int32) == leaving
    is_entering = jnp.arange(n + 1, dtype=jnp.int32) == entering
    row = (read(cells, leaving) + is_entering) * (1 / read(column, leaving))
    cells = cells - (column - is_leaving)[:, None] * row[None, :]

    score = gain = -cells[m, :n]
    if m * n > _STEEPEST_EDGE_ABOVE:
        score = gain * gain / (1 + jnp.square(cells[:m, :n]).sum(0))
    following, improvable = _largest(jnp.where(gain > _LEAST_GAIN, score, 0))
    return _Tableau(
        cells=cells,
        basic=jnp.where(is_leaving[:m], read(nonbasic, entering), basic),
        nonbasic=jnp.where(is_entering[:n], read(basic, leaving), nonbasic),
        entering=following,
        improvable=improvable,
        pivots=pivots + 1,
    )


def _largest(scores: Float[Array, "n"]) -> tuple[Int[Array, ""], Bool[Array, ""]]:
    """Where the largest score is, and whether it is positive. Its index rides in the low bits."""
    mask = (1 << (len(scores) - 1).bit_length()) - 1
    best = ((_as_bits(scores) & ~mask) | jnp.arange(len(scores), dtype=jnp.int64)).max()
    return (best & mask).astype(jnp.int32), best > mask


def _as_bits(x: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
    """Positive floats sort as their bits do, NaN last, and integers compare much faster."""
    return lax.bitcast_convert_type(x, jnp.int64)


def _as_float(bits: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
    return lax.bitcast_convert_type(bits, jnp.float64)
