"""A Markov game's values, by Shapley's iteration with bursts of Newton's method."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.sparse.linalg import bicgstab
from jaxtyping import ArrayLike, Bool, Float, Int

from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.bellman import Accuracy, Backup, FixedPoint, Game, Values
from jaxmarl_minimax.solvers.matrix import solve_each_legal

# The iterations at which bursts of Newton's method start: ever rarer, in case they do not help.
_BURSTS = 16 * 16 ** np.arange(7, dtype=np.int32)
_BURST = 128
_DAMPING = 10
_KRYLOV_STEPS = 100


class Iterate(NamedTuple):
    """Where the iteration stopped, in float64. Unless `converged`, it is all NaN.

    At discount 1 that is one solution of Shapley's equations among many, and proves nothing.
    """

    values: Values
    q: Float[Array, "S A B"]
    row: Float[Array, "S A"]
    col: Float[Array, "S B"]
    residual: Float[Array, ""]
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]


class _Search(NamedTuple):
    """The next values to try, whether a Newton step gave them, and the best values so far.

    `row` and `col` solve the last stage games. Once converged, `guess` is what those were made of.
    """

    guess: Values
    from_newton: Bool[Array, ""]
    best: Values
    residual: Float[Array, ""]
    row: Float[Array, "S A"]
    col: Float[Array, "S B"]


def iterate_values(
    game: Game, backup: Backup, tolerance: ArrayLike, max_iterations: ArrayLike
) -> Iterate:
    """From inside a kernel, given the game's own `backup`."""
    horizon = bellman.horizon_of(game)
    accuracy = Accuracy(tolerance, horizon, game.initial, bellman.smallest_reward(backup.reward))
    largest_reward = jnp.abs(backup.reward).max()

    def stage_games(values: Values) -> tuple[Array, Array, Array]:
        return jnp.moveaxis(backup(values), -1, 0), game.row_legal, game.col_legal

    def improve(search: _Search, iteration: Array) -> tuple[_Search, FixedPoint]:
        stages = solve_each_legal(*stage_games(search.guess))
        change = stages.value - search.guess
        residual = jnp.abs(change).max()

        def settled() -> Array:
            joint = stages.row.T[:, None] * stages.col.T[None]
            sizes = (joint * backup.sizes(search.guess)).sum((0, 1))
            return (jnp.abs(change) <= accuracy.allowed(stages.value, sizes) + stages.gap).all()

        largest = jnp.abs(stages.value).max() + largest_reward
        near = residual <= (tolerance / horizon + bellman.ROUNDING) * 2 * largest + stages.gap.max()
        converged = lax.cond(near, settled, lambda: jnp.bool(False))
        # Newton's steps can cycle. Between bursts of them, Shapley's own steps go on from the best
        # values yet, and each cuts their residual by the discount at least.
        newton = ~converged & ((iteration >= _BURSTS) & (iteration < _BURSTS + _BURST)).any()
        keep = search.from_newton & ~converged & ~(residual < search.residual)
        best = jnp.where(keep, search.best, stages.value)
        residual = jnp.where(keep, search.residual, residual)

        def newton_step() -> Values:
            moves = backup.played(stages.row, stages.col)._replace(reward=zeros)
            # Full steps overshoot, so look less far ahead while the residual is large.
            size = jnp.abs(change).max()
            trust = 1 / (1 + _DAMPING * size / jnp.abs(best).max())
            step, _ = bicgstab(
                lambda x: x - trust * moves(x), change / size, tol=1e-4, maxiter=_KRYLOV_STEPS
            )
            return jnp.where(jnp.isfinite(step).all(), search.guess + size * step, best)

        guess = lax.cond(newton, newton_step, lambda: jnp.where(converged, search.guess, best))
        following = _Search(guess, newton, best, residual, stages.row, stages.col)
        return following, FixedPoint(best, residual, converged)

    zeros = jnp.zeros(len(game.initial), jnp.float64)
    policies = (jnp.float64(legal) for legal in (game.row_legal, game.col_legal))
    start = _Search(zeros, jnp.bool(False), zeros, jnp.float64(jnp.inf), *policies)
    last, status, iterations = bellman.iterate(improve, start, len(zeros), max_iterations)
    answers = stage_games(last.guess)[0], last.row, last.col
    q, row, col = (jnp.where(status.converged, x, jnp.nan) for x in answers)
    return Iterate(status.values, q, row, col, status.residual, iterations, status.converged)
