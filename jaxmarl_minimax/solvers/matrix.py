"""Zero-sum matrix games."""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Real, Shaped

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.checks import Numbers, Table
from jaxmarl_minimax.core.pytree import unchecked
from jaxmarl_minimax.kernels import array_kernel, indices, kernel, read
from jaxmarl_minimax.solvers.certificate import MatrixSolution
from jaxmarl_minimax.solvers.closed_form import solve_2x2
from jaxmarl_minimax.solvers.simplex import solve_by_simplex

_LANES = 16


def solve_matrix(payoff: Table) -> MatrixSolution:
    """Solve a zero-sum matrix game, or a batch of them: find a Nash equilibrium.

    Over the mixed strategies x and y:

        value = max over x of  min over y of  x @ payoff @ y
        gap = max(payoff @ col) - min(row @ payoff)

    The gap is at most 1e-5 of a game's payoff range in float32, and 1e-6 in float64. The scale of
    the payoffs does not matter, and nor does a dominated action with a huge penalty. A game with a
    NaN or infinite payoff gives NaN throughout. The gradient of the value is the outer product of
    the two strategies, by the envelope theorem; the strategies and the gap count as constants.

    Args:
        payoff: The row player's payoffs, `[..., m, n]`. Leading axes are a batch.

    Returns:
        The `value`, the strategies `row` and `col`, and their duality `gap`.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> solution = jm.solve_matrix([[4, 1], [1, 2]])
        >>> solution.value.item(), solution.row.tolist()
        (1.75, [0.25, 0.75])

    References:
        von Neumann, "Zur Theorie der Gesellschaftsspiele", 1928.
    """
    matrix = payoff if isinstance(payoff, Array) else _from_host(payoff)
    if matrix.ndim < 2 or 0 in matrix.shape[-2:]:
        raise ValueError(f"payoff must have shape [..., m, n] with m, n >= 1, not {matrix.shape}")
    if matrix.dtype == np.float32:
        return _solve_batch(matrix, np.dtype(np.float32))
    if not jnp.issubdtype(matrix.dtype, jnp.floating):
        checks.real_array("payoff", matrix)
    dtype = jnp.result_type(float)
    if checks.is_traced(matrix) or dtype == np.float64:
        return _solve_any_type(matrix, dtype)
    # JAX would round 64-bit payoffs on the way in, and might so erase their differences.
    with jax.ensure_compile_time_eval(), jax.enable_x64(True):
        solution, wide_value, held = _solve_and_narrow(matrix)
    return solution if held else unchecked(solution, value=np.asarray(wide_value)[()])


def _from_host(payoff: Table) -> Numbers:
    """In a type that XLA reads as it is: not long doubles, another byte order or subnormals."""
    matrix = checks.real_array("payoff", payoff)
    if not isinstance(matrix, np.ndarray):  # traced
        return matrix
    tiny = matrix.dtype == np.float32 and abs(matrix.flat[:1024]).max(initial=0) < 1e-30
    if matrix.dtype.itemsize > 8 or (tiny and matrix.any()):
        return matrix.astype(float)
    return matrix if matrix.dtype.isnative else matrix.astype(matrix.dtype.newbyteorder("="))


@functools.partial(jax.jit, static_argnums=1)
def _solve_any_type(payoff: Shaped[Array, "*batch m n"], dtype: np.dtype) -> MatrixSolution:
    if not jnp.issubdtype(payoff.dtype, jnp.integer):
        return _solve(payoff.astype(float), dtype)
    if not jax.enable_x64.value:
        return _solve(payoff, dtype)
    # Beyond 2**53, not even float64 keeps the differences of integers.
    offset = payoff.min((-2, -1)).clip(0) + payoff.max((-2, -1)).clip(None, 0)
    solution = _solve((payoff - offset[..., None, None]).astype(float), dtype)
    return dataclasses.replace(solution, value=solution.value + offset)


@jax.jit
def _solve_and_narrow(
    payoff: Shaped[Array, "*batch m n"],
) -> tuple[MatrixSolution, Float[Array, "*batch"], Bool[Array, ""]]:
    """The solution in float32, its value in float64, and whether float32 is enough for that."""
    wide = _solve_any_type(payoff, np.dtype(np.float32))
    solution = jax.tree.map(jnp.float32, wide)
    error = jnp.abs(solution.value - wide.value)
    count, axes = wide.value.size, wide.value.ndim
    games, value, row, col = (
        x.reshape(count, *x.shape[axes:])[:: count // 16 + 1]  # enough to show a batch's scale
        for x in (payoff, wide.value, wide.row, wide.col)
    )
    distance = jnp.abs(games.astype(float) - value[:, None, None])
    played = jnp.where((row[:, :, None] > 0) & (col[:, None, :] > 0), distance, 0)
    error, distance, played = (
        jnp.where(jnp.isnan(x), 0, x).max(initial=0) for x in (error, distance, played)
    )
    spread = jnp.where(played > 0, played, distance)
    held = (error < np.inf) & ((spread == 0) | (error <= checks.MOST_ROUNDING * spread))
    return solution, wide.value, held


def solve_one(payoff: Real[Array, "m n"], dtype: DTypeLike | None = None) -> MatrixSolution:
    """Solve a single game from inside a kernel, for strategies in `dtype` or else the payoffs'."""
    solve = solve_2x2 if payoff.shape == (2, 2) else solve_by_simplex
    dtype = payoff.dtype if dtype is None else dtype
    found, wider = solve(payoff, dtype), jnp.promote_types(payoff.dtype, dtype)
    return MatrixSolution(found.value.astype(wider), found.row, found.col, found.gap.astype(wider))


@jax.jit  # so that its callers share one trace
def solve_legal(
    payoff: Float[Array, "m n"], row_legal: Bool[Array, "m"], col_legal: Bool[Array, "n"]
) -> MatrixSolution:
    """Solve a single game over its legal actions, from inside a kernel."""
    solution = solve_one(copy_legal(payoff, row_legal, col_legal))
    row, col = _fold(solution.row, row_legal), _fold(solution.col, col_legal)
    return MatrixSolution(solution.value, row, col, solution.gap)


def copy_legal(
    payoff: Float[Array, "m n"], row_legal: Bool[Array, "m"], col_legal: Bool[Array, "n"]
) -> Float[Array, "m n"]:
    """An equivalent game, in which each illegal action is a copy of the last legal one."""
    payoff = jnp.where(row_legal[:, None], payoff, read(payoff, _last(row_legal))[None, :])
    return jnp.where(col_legal[None, :], payoff, read(payoff.T, _last(col_legal))[:, None])


def _fold(strategy: Float[Array, "n"], legal: Bool[Array, "n"]) -> Float[Array, "n"]:
    """Give the copies' probability back to their original."""
    original = indices(len(legal)) == _last(legal)
    return strategy * legal + (strategy * ~legal).sum() * original


def _last(legal: Bool[Array, "n"]) -> Array:
    return jnp.where(legal, indices(len(legal)), 0).max()


solve_each_legal = jax.vmap(kernel(solve_legal))


@functools.cache
def _batch_solver(dtype: np.dtype) -> Callable[[Real[Array, "*batch m n"]], MatrixSolution]:
    solve = functools.partial(solve_one, dtype=dtype)
    one_by_one, few, side_by_side = (
        kernel(solve),
        array_kernel(solve),
        array_kernel(jax.vmap(solve)),
    )

    @custom_vmap
    def each_2x2(payoff: Real[Array, "*batch 2 2"]) -> MatrixSolution:
        """The closed form has no loop, so a CPU can give each game one lane of a vector."""
        batch, count = payoff.shape[:-2], math.prod(payoff.shape[:-2])
        if not isinstance(count, int) or count < _LANES:
            return _mapped(few, payoff)
        games = payoff.reshape(count, 2, 2)
        if spare := -count % _LANES:
            games = jnp.pad(games, ((0, spare), (0, 0), (0, 0)))
        found = jax.vmap(side_by_side)(games.reshape(-1, _LANES, 2, 2))
        return jax.tree.map(
            lambda x: x.reshape(-1, *x.shape[2:])[:count].reshape(batch + x.shape[2:]), found
        )

    @each_2x2.def_vmap
    def _(size: int, batched: list[bool], payoff: Array) -> tuple[MatrixSolution, MatrixSolution]:
        found = each_2x2(payoff)
        return found, jax.tree.map(lambda _: True, found)

    return lambda x: each_2x2(x) if x.shape[-2:] == (2, 2) else _mapped(one_by_one, x)


def _mapped(
    solve: Callable[[Real[Array, "m n"]], MatrixSolution], payoff: Real[Array, "*batch m n"]
) -> MatrixSolution:
    for _ in payoff.shape[:-2]:
        solve = jax.vmap(solve)
    return solve(payoff)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _solve(payoff: Real[Array, "*batch m n"], dtype: np.dtype) -> MatrixSolution:
    return _batch_solver(dtype)(payoff)


@_solve.defjvp
def _envelope(
    dtype: np.dtype, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[MatrixSolution, MatrixSolution]:
    solution = _solve(*primals, dtype)
    weights = solution.row[..., :, None] * solution.col[..., None, :]
    change = (weights * tangents[0]).sum((-2, -1))
    constants = map(jnp.zeros_like, (solution.row, solution.col, solution.gap))
    return solution, MatrixSolution(change, *constants)


_solve_batch = jax.jit(_solve, static_argnums=1)
