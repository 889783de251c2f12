"""Matrix games of any size, by a float64 simplex whose every answer is checked."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jaxmarl_minimax.kernels import read
from jaxmarl_minimax.solvers.certificate import (
    EXACT_GAP,
    MatrixSolution,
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


def solve_by_simplex(payoff: Float[Array, "m n"]) -> MatrixSolution:
    """Solve one game. Needs the 64-bit types of a kernel."""
    dtype = payoff.dtype
    halves = payoff.astype(jnp.float64) / 2  # so that the range cannot overflow
    origin = halves[0, 0]
    spread = greatest(jnp.abs(halves - origin))
    unit = (halves - origin) * jnp.where(spread > 0, 1 / spread, 0)
    rounding = rounding_gap(dtype)

    def unproven(search: tuple[Array, MatrixSolution]) -> Array:
        attempts, best = search
        accepted = read(jnp.asarray(_ACCEPTED_GAP), jnp.maximum(attempts - 1, 0)) + rounding
        return jnp.isfinite(spread) & (attempts < len(_NOISE)) & ~(best.gap <= accepted)

    def attempt(search: tuple[Array, MatrixSolution]) -> tuple[Array, MatrixSolution]:
        attempts, best = search
        start = lax.cond(
            attempts > 0, lambda: Tableau.of(_jitter(unit, attempts)), lambda: Tableau.of(unit)
        )
        # From the minmax column, most games with a saddle point take a single pivot.
        first = lax.rem(start.minmax_column() + attempts, np.int32(n))
        end = start.optimised(first)
        row, col = end.strategies(dtype)
        lower, upper = value_bounds(unit, row.astype(jnp.float64), col.astype(jnp.float64))
        value = jnp.minimum(jnp.maximum(end.value, lower - rounding), upper + rounding)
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
