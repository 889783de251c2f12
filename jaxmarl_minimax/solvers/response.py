"""How a policy fares against the opponent who knows it."""

import functools
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Bool, Float

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.checks import Table
from jaxmarl_minimax.core.numbered import NumberedGame
from jaxmarl_minimax.kernels import indices
from jaxmarl_minimax.solvers import bellman, mdp
from jaxmarl_minimax.solvers.bellman import Game
from jaxmarl_minimax.solvers.certificate import Side
from jaxmarl_minimax.solvers.direct import fallback
from jaxmarl_minimax.solvers.gauss_seidel import driver, iteration, tabulation
from jaxmarl_minimax.solvers.gauss_seidel.tabulation import PolicyFunction
from jaxmarl_minimax.solvers.mdp import Response, Search

_SWEEPS = {"row": iteration.respond_to_row, "col": iteration.respond_to_col}


def best_response(
    game: Game | NumberedGame,
    policy: Table | PolicyFunction,
    *,
    player: Side | None = None,
    start: Float[Array | np.ndarray, "S"] | None = None,
    tolerance: ArrayLike | None = None,
    max_iterations: ArrayLike = bellman.MAX_ITERATIONS,
    progress: bool | None = None,
) -> Response:
    """The other side's exact best response to `policy`.

    A fixed policy leaves a Markov decision process, which is solved in float64 by modified policy
    iteration. Against the row player's policy:

        V(s) = min over b of  sum_a policy(s, a) E[reward + discount V(s')]

    Args:
        game: A `MarkovGame` or a `NumberedGame`.
        policy: `[..., S, A]`, where leading axes are a batch; `[A]`, the same in every state;
            `"random"`; a `Policy`; or any function from a state to probabilities.
        player: Whose policy it is. By default the row player's, unless a `Policy` says otherwise.
        start: A guess at the state values. A good one saves time.
        tolerance: As for `solve_game`.
        max_iterations: As for `solve_game`.
        progress: As for `solve_game`.

    Returns:
        The responder's deterministic `policy`, and the row player's payoffs against it: `value`
        from the start, and `values` from each state. Unless `converged`, all are NaN.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> response = jm.best_response(jm.MarkovGame.from_matrix([[4, 1], [1, 2]]), [1.0, 0.0])
        >>> response.policy.tolist(), response.value.item()
        ([[0.0, 1.0]], 1.0)

    References:
        Puterman and Shin, "Modified policy iteration algorithms for discounted Markov decision
        problems", 1978.
    """
    player = owner(policy, player)
    if driver.is_functions(game):
        return _respond_to_functions(
            game, policy, player, start, tolerance, max_iterations, progress
        )
    game = cast(Game, game)
    tolerance = bellman.checked_tolerance(game, tolerance, max_iterations)
    legal = game.row_legal if player == "row" else game.col_legal
    policy = as_policy("policy", as_table(game, player, policy), legal)
    guess = np.zeros(game.initial.shape, game.initial.dtype) if start is None else start
    checks.check_shape("start", guess, game.initial.shape, "[S]")
    search, task = Search(guess, tolerance, max_iterations), _SWEEPS[player]
    swept = policy.ndim == 2 and driver.on_tables(task, game, search, policy, progress=progress)
    return swept or respond(game, policy, player, search)


def owner(policy: Table | PolicyFunction, player: Side | None) -> Side:
    """Whose policy it is. A trained one knows its team."""
    team = getattr(getattr(policy, "team", None), "name", None)
    if team in ("row", "col") and player not in (None, team):
        raise ValueError(f"this is the {team} player's policy, but player is {player!r}")
    chosen = ("col" if team == "col" else "row") if player is None else player
    checks.check_choice("player", chosen, ["row", "col"])
    return chosen


def _respond_to_functions(
    game: NumberedGame,
    policy: Table | PolicyFunction,
    player: Side,
    start: Float[Array | np.ndarray, "S"] | None,
    tolerance: ArrayLike | None,
    max_iterations: ArrayLike,
    progress: bool | None,
) -> Response:
    stages = driver.checked_functions(game)
    search = driver.search_in(stages, start, tolerance, max_iterations)
    shown = driver.shows_progress(stages, progress)
    given = tabulation.policy_table(stages, policy, player, shown) if callable(policy) else policy
    legal = tabulation.legal_table(stages, player)
    table = as_policy("policy", _unless_random(given, legal), legal)
    del given, legal  # each as long as the table

    def each(policy: Float[Array, "*batch S A"]) -> Response:
        if policy.ndim > 2 and driver.is_staged(stages, search, policy):
            return jax.vmap(each)(policy)
        if policy.ndim > 2:
            return jax.tree.map(lambda *x: jnp.stack(x), *map(each, policy))
        found = driver.on_functions(_SWEEPS[player], stages, search, policy, progress=shown)
        return found or respond(tabulation.listed(stages), policy, player, search)

    return each(table)


def respond(
    game: Game, policy: Float[Array, "*batch S A"], player: Side, search: Search, slow: bool = True
) -> Response:
    """`best_response` without its checks. For `slow`, see `Handover`."""
    limit, possible, slow = fallback.Handover.of(game, search.max_iterations, slow)
    found = _iterated(game, policy, search._replace(max_iterations=limit), player, slow)
    solve = functools.partial(_solved_directly, player=player)
    return Response(
        **fallback.unless_solved(vars(found), found.converged, possible, solve, (game,), policy)
    )


def as_table(game: Game, side: str, policy: Table | PolicyFunction) -> Table:
    """A side's policy in each state. A network may be from any game with the same features."""
    legal = getattr(game, f"{side}_legal")
    if not callable(policy):
        return _unless_random(policy, legal)
    function = tabulation.fitted(policy, game)
    return jax.vmap(lambda x: tabulation.probabilities(function(x), legal.shape[1]))(
        indices(len(legal))
    )


def _unless_random(policy: Table, legal: Bool[Array, "S A"]) -> Table:
    if not isinstance(policy, str):
        return policy
    checks.check_choice("policy", policy, ["random"])
    return legal / legal.sum(-1, keepdims=True)


def as_policy(name: str, policy: Table, legal: Bool[Array, "S A"]) -> Float[Array, "*batch S A"]:
    """`policy` as an array, checked against one side's legal actions."""
    policy = jnp.asarray(policy, float)
    if policy.shape == legal.shape[1:]:
        policy = jnp.broadcast_to(policy, legal.shape)
    if policy.shape[-2:] != legal.shape:
        raise ValueError(
            f"{name} must have shape [states, actions] = {legal.shape}, not {policy.shape}"
        )
    if not checks.is_traced(policy, legal):
        checks.check_distributions(name, policy)
        allowed = np.logical_or(legal, np.asarray(policy) == 0)
        checks.check_each(name, policy, allowed, "that action is illegal")
    return policy


@functools.partial(jax.jit, static_argnames=("player", "slow"))
def _iterated(game: Game, policy: Array, search: Search, player: Side, slow: bool) -> Response:
    model, sign = mdp.Model.of(game, slow), 1
    if player == "col":
        model, sign = model.mirrored(game), -1

    def each(policy: Array) -> Response:
        return mdp.respond(game, model, sign, policy, search)

    for _ in policy.shape[:-2]:
        each = jax.vmap(each)
    return each(policy)


def _solved_directly(
    game: Game, policy: Float[np.ndarray, "S A"], player: Side
) -> fallback.HostAnswer:
    from jaxmarl_minimax.solvers.direct.policy_iteration import best_reply
    from jaxmarl_minimax.solvers.direct.process import Process, start_value

    if not np.isfinite(policy).all():  # as a failed run's may be
        return {}
    process, legal, sign = Process.of(game, game.reward), game.col_legal, 1
    if player == "col":
        process, legal, sign = process.mirrored(), game.row_legal, -1
    values, _, choice = best_reply(process.discounted_as(game).played(policy), np.asarray(legal))
    if np.isnan(value := start_value(game, values)):
        return {}
    reply = np.eye(legal.shape[1])[choice]
    return {"value": sign * value, "values": sign * values, "policy": reply, "converged": True}
