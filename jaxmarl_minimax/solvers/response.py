"""How a policy fares against the opponent who knows it."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Bool, Float

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.checks import Table
from jaxmarl_minimax.solvers import bellman, mdp
from jaxmarl_minimax.solvers.bellman import Game
from jaxmarl_minimax.solvers.direct import fallback
from jaxmarl_minimax.solvers.mdp import Response, Search

Side = Literal["row", "col"]


def best_response(
    game: Game,
    policy: Table,
    *,
    player: Side = "row",
    start: Float[Array | np.ndarray, "S"] | None = None,
    tolerance: ArrayLike | None = None,
    max_iterations: ArrayLike = bellman.MAX_ITERATIONS,
) -> Response:
    """The other side's best response to `policy`, by policy iteration in float64.

    Args:
        game: A `MarkovGame`.
        policy: `[..., S, A]`, where leading axes are a batch; or `[A]`, the same in every state.
        player: Whose policy it is.
        start: A guess at the state values. A good one saves time.
        tolerance: As for `solve_game`.
        max_iterations: As for `solve_game`.
    """
    tolerance = bellman.checked_tolerance(game, tolerance, max_iterations)
    checks.check_choice("player", player, ["row", "col"])
    policy = as_policy("policy", policy, game.row_legal if player == "row" else game.col_legal)
    guess = np.zeros(game.initial.shape, game.initial.dtype) if start is None else start
    checks.check_shape("start", guess, game.initial.shape, "[S]")
    return respond(game, policy, player, Search(guess, tolerance, max_iterations))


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
