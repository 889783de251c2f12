"""Zero-sum matrix games."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Bool, Float

from jaxmarl_minimax import checks
from jaxmarl_minimax.kernels import indices, kernel, read
from jaxmarl_minimax.solvers.certificate import MatrixSolution
from jaxmarl_minimax.solvers.closed_form import solve_2x2
from jaxmarl_minimax.solvers.simplex import solve_by_simplex


def solve_matrix(payoff: ArrayLike | Sequence[Any]) -> MatrixSolution:
    """Solve zero-sum games: max over x of min over y of `x @ payoff @ y`.

    The gap is at most 1e-5 of a game's payoff range in float32, and 1e-6 in float64. A game with a
    NaN or infinite payoff gives NaN throughout. The gradient of the value is the outer product of
    the two strategies, by the envelope theorem; the strategies and the gap count as constants.

    Args:
        payoff: The row player's payoffs, `[..., m, n]`. Leading axes are a batch.

    Example:
        >>> solution = solve_matrix([[4, 1], [1, 2]])
        >>> solution.value.item(), solution.row.tolist()
        (1.75, [0.25, 0.75])
    """
    matrix = payoff if isinstance(payoff, Array) else checks.real_array("payoff", payoff)
    if matrix.ndim < 2 or 0 in matrix.shape[-2:]:
        raise ValueError(f"payoff must have shape [..., m, n] with m, n >= 1, not {matrix.shape}")
    if matrix.dtype in (np.float32, np.float64):
        return _solve_batch(matrix)
    if not jnp.issubdtype(matrix.dtype, jnp.integer):
        return _solve_batch(jnp.asarray(checks.real_array("payoff", matrix), float))
    # Integers far from zero would lose their differences on the way to float32.
    offset = matrix.min((-2, -1)).clip(0) + matrix.max((-2, -1)).clip(None, 0)
    solution = _solve_batch(jnp.asarray(matrix - offset[..., None, None], float))
    return dataclasses.replace(solution, value=solution.value + jnp.asarray(offset, float))


def solve_one(payoff: Float[Array, "m n"]) -> MatrixSolution:
    """Solve a single game from inside a kernel."""
    return solve_2x2(payoff) if payoff.shape == (2, 2) else solve_by_simplex(payoff)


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
_simplex_kernel = kernel(solve_by_simplex)


@jax.custom_jvp
def _solve(payoff: Float[Array, "*batch m n"]) -> MatrixSolution:
    # The closed form has no branch or loop, so it runs best in lockstep.
    solve = solve_2x2 if payoff.shape[-2:] == (2, 2) else _simplex_kernel
    for _ in payoff.shape[:-2]:
        solve = jax.vmap(solve)
    return solve(payoff)


@_solve.defjvp
def _envelope(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[MatrixSolution, MatrixSolution]:
    solution = _solve(*primals)
    weights = solution.row[..., :, None] * solution.col[..., None, :]
    change = (weights * tangents[0]).sum((-2, -1))
    constants = map(jnp.zeros_like, (solution.row, solution.col, solution.gap))
    return solution, MatrixSolution(change, *constants)


_solve_batch = jax.jit(_solve)
