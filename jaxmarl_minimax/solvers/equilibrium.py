"""The solution of a Markov game with its proof, and what a policy loses beside it."""

import functools
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float

from jaxmarl_minimax.core.checks import Table
from jaxmarl_minimax.core.numbered import NumberedGame, is_symmetric
from jaxmarl_minimax.kernels import array_kernel
from jaxmarl_minimax.solvers import bellman, mdp
from jaxmarl_minimax.solvers.bellman import Backup, Game
from jaxmarl_minimax.solvers.certificate import GameSolution, Side, allowed_share
from jaxmarl_minimax.solvers.direct import fallback
from jaxmarl_minimax.solvers.gauss_seidel import driver, iteration, tabulation
from jaxmarl_minimax.solvers.gauss_seidel.tabulation import PolicyFunction
from jaxmarl_minimax.solvers.mdp import Response, Search
from jaxmarl_minimax.solvers.response import best_response, owner
from jaxmarl_minimax.solvers.shapley import Iterate, iterate_values


def solve_game(
    game: Game | NumberedGame,
    *,
    tolerance: ArrayLike | None = None,
    max_iterations: ArrayLike = bellman.MAX_ITERATIONS,
    progress: bool | None = None,
) -> GameSolution:
    """Solve a Markov game, and prove what each policy guarantees against a best response.

    It finds the fixed point of Shapley's value iteration, with the help of Newton steps:

        Q(s, a, b) = E[reward + discount V(s')]
        V(s) = max over p of  min over b of  sum_a p(a) Q(s, a, b)

    Where play can stall, at or near discount 1, it goes on by sparse linear solves. A large game,
    or one given by functions, is iterated in place on every core, and one with no cycles just once.
    It works in float64, and rounds to the game's precision.

    Args:
        game: A `MarkovGame`, or a `NumberedGame`, which needs no tables.
        tolerance: The error allowed in each value, as a share of the rewards and values at stake
            in its state. By default 1e-7 for a float32 game and 1e-10 for a float64 one.
        max_iterations: When to give up, and report that it has not converged.
        progress: Whether sweeps show a bar on a terminal. By default those of a large game do.

    Returns:
        The `value` from the start, each state's `values` and `q`, and the policies `row` and `col`.
        `lower` and `upper` are what those are proven to guarantee. Unless `converged`, all are NaN.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> solution = jm.solve_game(jm.MarkovGame.from_matrix([[4, 1], [1, 2]]))
        >>> solution.row.tolist(), bool(solution.lower <= 1.75 <= solution.upper)
        ([[0.25, 0.75]], True)

    References:
        - Shapley, "Stochastic games", 1953.
        - Pollatschek and Avi-Itzhak, "Algorithms for stochastic games with geometrical
          interpretation", 1969.
    """
    if driver.is_functions(game):
        stages = driver.checked_functions(game)
        search = driver.search_in(stages, None, tolerance, max_iterations)
        shown = driver.shows_progress(stages, progress)
        swept = driver.on_functions(iteration.solve, stages, search, progress=shown)
        return swept or _solve_tables(tabulation.listed(stages), search.tolerance, max_iterations)
    game = cast(Game, game)
    tolerance = bellman.checked_tolerance(game, tolerance, max_iterations)
    search = Search(np.zeros(game.initial.shape, game.initial.dtype), tolerance, max_iterations)
    swept = driver.on_tables(iteration.solve, game, search, progress=progress)
    return swept or _solve_tables(game, tolerance, max_iterations)


def _solve_tables(game: Game, tolerance: ArrayLike, max_iterations: ArrayLike) -> GameSolution:
    limit, possible, slow = fallback.Handover.of(game, max_iterations)
    found = _iterated(game, tolerance, limit, possible, slow)
    shared = game, tolerance, found.iterations
    return GameSolution(
        **fallback.unless_solved(vars(found), found.converged, possible, _solved_directly, shared)
    )


def exploitability(
    game: Game | NumberedGame,
    policy: Table | PolicyFunction,
    *,
    player: Side | None = None,
    solution: GameSolution | None = None,
    tolerance: ArrayLike | None = None,
    progress: bool | None = None,
) -> Float[Array, "*batch"]:
    """What a policy loses to a best response, compared with an equilibrium policy.

    For the row player, with payoffs from the start distribution:

        exploitability = the game's value - min over col of payoff(policy, col)

    It is 0 just for an optimal policy. The two sides' exploitabilities add up to NashConv.

    Args:
        game: A `MarkovGame` or a `NumberedGame`.
        policy: As for `best_response`.
        player: Whose policy it is. By default the row player's, unless a `Policy` says otherwise.
        solution: What `solve_game` gave, to save solving again. A `symmetric` game needs none.
        tolerance: As for `solve_game`.
        progress: As for `solve_game`.

    Returns:
        One number for each policy of the batch; NaN if either calculation does not converge.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> jm.exploitability(jm.MarkovGame.from_matrix([[4, 1], [1, 2]]), [1.0, 0.0]).item()
        0.75
    """
    player = owner(policy, player)
    response = best_response(game, policy, player=player, tolerance=tolerance, progress=progress)
    if solution is None and is_symmetric(game):
        return shortfall(jnp.zeros((), response.value.dtype), response, player)
    solution = solution or solve_game(game, tolerance=tolerance, progress=progress)
    return shortfall(solution.value, response, player)


def shortfall(value: Float[Array, ""], response: Response, player: Side) -> Float[Array, "*batch"]:
    """How much less than its share of the game's `value` a player gets against `response`."""
    return jnp.maximum(value - response.value if player == "row" else response.value - value, 0)


@functools.partial(jax.jit, static_argnames="slow")
def _iterated(
    game: Game, tolerance: ArrayLike, max_iterations: ArrayLike, may_stall: ArrayLike, slow: bool
) -> GameSolution:
    model = mdp.Model.of(game, slow)
    found, search = _solved(game, model.backup, tolerance, max_iterations)
    lower = mdp.respond(game, model, 1, found.row, search)
    upper = mdp.respond(game, model.mirrored(game), -1, found.col, search)
    return _proven(game, found, lower, upper, tolerance, may_stall)


@array_kernel
def _solved(
    game: Game, backup: Backup, tolerance: ArrayLike, max_iterations: ArrayLike
) -> tuple[Iterate, Search]:
    """The answer as it is returned, and a search for bounds as tight as that allows."""
    found, dtype = iterate_values(game, backup, tolerance, max_iterations), game.reward.dtype
    reached = found.residual * bellman.horizon_of(game) / jnp.abs(found.values).max()
    tolerance = jnp.fmin(tolerance, reached + jnp.finfo(dtype).eps)
    q, row, col = (x.astype(dtype) for x in (found.q, found.row, found.col))
    search = Search(found.values, tolerance, max_iterations, bound=jnp.bool(True))
    return found._replace(q=q, row=row, col=col), search


@array_kernel
def _proven(
    game: Game,
    found: Iterate,
    lower: Response,
    upper: Response,
    tolerance: ArrayLike,
    may_stall: ArrayLike,
) -> GameSolution:
    dtype, gap = game.reward.dtype, upper.value - lower.value
    stakes = (found.row[:, :, None] * found.col[:, None, :] * jnp.abs(found.q)).sum((1, 2))
    # Where play can stall, settled values say nothing of the policies, so each state is checked.
    floor = jnp.where(may_stall, bellman.start_value(game, stakes), stakes.max())
    stakes = jnp.maximum(jnp.float64(stakes), floor)
    allowed = allowed_share(tolerance, game.discount.astype(dtype)) * stakes
    nothing = 1e-20 * bellman.smallest_reward(stakes)
    converged = found.converged & (upper.values - lower.values <= allowed + nothing).all()
    value = jnp.clip(bellman.start_value(game, found.values), lower.value, upper.value)
    value, values, q = (
        jnp.where(converged, x, jnp.nan).astype(dtype) for x in (value, found.values, found.q)
    )
    policies, bounds = (found.row, found.col), (lower.value, upper.value, gap)
    progress = found.residual.astype(dtype), found.iterations, converged
    return GameSolution(value, values, q, *policies, *bounds, *progress)


def _solved_directly(
    game: Game, tolerance: np.ndarray, iterations: np.ndarray
) -> fallback.HostAnswer:
    from jaxmarl_minimax.solvers.direct.continuation import solve_by_continuation

    return solve_by_continuation(game, tolerance.item(), iterations.item())
