"""How a policy fares against the opponent who knows it."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float, Shaped, UInt32

from jaxmarl_minimax import checks
from jaxmarl_minimax.kernels import array_kernel
from jaxmarl_minimax.pytree import frozen
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.bellman import Backup, Game, Values
from jaxmarl_minimax.solvers.shapley import GameSolution, solve_game

Side = Literal["row", "col"]

_SWEEP_PAIRS = 4  # evaluations of each greedy reply, at 1/B of the cost of choosing it
_LEAST_ALIGNMENT = 0.999  # the squared cosine between two changes that are worth extrapolating
_EXTRAPOLATED = 64  # iterations. Later ones are plain, and so are sure to converge


@frozen
class Response:
    """A best response. Unless `converged`, values and policy are all NaN.

    Attributes:
        value: The row player's payoff from the start distribution, whichever side responds.
        values: The same from each state.
        policy: The responder's policy, which is deterministic.
    """

    value: Float[Array, "*batch"]
    values: Float[Array, "*batch S"]
    policy: Float[Array, "*batch S B"]
    converged: Bool[Array, "*batch"]


def best_response(
    game: Game,
    policy: ArrayLike | Sequence[Any],
    *,
    player: Side = "row",
    start: Float[Array, "S"] | None = None,
    tolerance: ArrayLike | None = None,
    max_iterations: ArrayLike = bellman.MAX_ITERATIONS,
) -> Response:
    """The other side's best response to `policy`, by modified policy iteration in float64.

    Args:
        game: A `MarkovGame`.
        policy: `[..., S, A]`, where leading axes are a batch; or `[A]`, the same in every state.
        player: Whose policy it is.
        start: A guess at the state values. A good one saves time.
        tolerance: As for `solve_game`.
        max_iterations: As for `solve_game`.
    """
    bellman.check_game(game)
    checks.check_choice("player", player, ["row", "col"])
    policy = as_policy("policy", policy, game.row_legal if player == "row" else game.col_legal)
    start = jnp.zeros_like(game.initial) if start is None else start
    checks.check_shape("start", start, game.initial.shape, "[S]")
    tolerance = bellman.default_tolerance(game) if tolerance is None else tolerance
    return _best_responses(game, policy, start, tolerance, max_iterations, player)


def exploitability(
    game: Game,
    policy: ArrayLike | Sequence[Any],
    *,
    player: Side = "row",
    solution: GameSolution | None = None,
) -> Float[Array, "*batch"]:
    """The game's value, less what `policy` gets against a best response, from the start.

    It is NaN if either calculation does not converge. Pass `solution` to save solving the game.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> exploitability(jm.make("matching-pennies"), [0.75, 0.25]).item()
        0.5
    """
    solution = solve_game(game) if solution is None else solution
    return shortfall(solution, best_response(game, policy, player=player), player)


def shortfall(solution: GameSolution, response: Response, player: Side) -> Float[Array, "*batch"]:
    """How much less than its equilibrium payoff `player` gets against `response`."""
    difference = solution.value - response.value
    return jnp.maximum(difference if player == "row" else -difference, 0)


def as_policy(
    name: str, policy: ArrayLike | Sequence[Any], legal: Bool[Array, "S A"]
) -> Float[Array, "*batch S A"]:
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


@functools.partial(jax.jit, static_argnames="player")
def _best_responses(
    game: Game, policy: Array, start: Values, tolerance: Array, max_iterations: Array, player: Side
) -> Response:
    joint, legal, sign = bellman.shared_backup(game, game.reward), game.col_legal, 1
    if player == "col":
        joint, legal, sign = _mirrored(joint), game.row_legal, -1

    def respond(policy: Array) -> Response:
        return _respond(game, joint, legal, sign, policy, start, tolerance, max_iterations)

    for _ in policy.shape[:-2]:
        respond = jax.vmap(respond)
    return respond(policy)


@array_kernel
def _mirrored(joint: Backup) -> Backup:
    return Backup(*(table.swapaxes(-3, -2) for table in joint))


@array_kernel
def _respond(
    game: Game,
    joint: Backup,
    legal: Bool[Array, "S B"],
    sign: int | Array,
    policy: Float[Array, "S A"],
    start: Values,
    tolerance: Array,
    max_iterations: Array,
) -> Response:
    """Minimise `sign` times the payoff. The fixed player's action becomes part of the outcome."""
    odds = bellman.normalised(policy).T[:, None, :]
    outcomes = (-1, *legal.T.shape)
    backup = Backup(
        reward=jnp.where(legal.T, sign * (odds * joint.reward).sum(0), jnp.inf),
        weight=(odds[None] * joint.weight).reshape(outcomes),
        successor=joint.successor.reshape(outcomes),
    )
    # At discount 1 the equations have many solutions. The one meant is the limit of ever longer
    # games, which only plain iteration from zero finds.
    discounted = game.discount < 1

    def improve(search: tuple[Values, Array], iteration: Array) -> tuple[Any, Values, Array]:
        values, choice = search
        q = backup(values)
        best = q.min(0)
        # A tie keeps the earlier choice: at discount 1, the newcomer may be a way to stall.
        choice = jnp.where(_of_choice(q, choice) <= best, choice, lax.argmin(q, 0, np.uint32))
        chosen = Backup(*(_of_choice(table, choice) for table in backup))
        most_ratio = jnp.where(iteration < _EXTRAPOLATED, jnp.float64(game.discount) ** 2, 0)
        swept = lax.cond(discounted, lambda: _swept(chosen, best, most_ratio), lambda: best)
        return (swept, choice), best, jnp.abs(best - values).max()

    start = jnp.where(discounted & jnp.isfinite(start), sign * jnp.float64(start), 0)
    (_, choice), point = bellman.iterate(
        improve,
        (start, jnp.zeros(len(legal), np.uint32)),
        joint,
        game.discount,
        tolerance,
        max_iterations,
    )
    dtype, values = game.reward.dtype, sign * point.values
    reply = jax.nn.one_hot(choice, legal.shape[1], dtype=dtype)
    return Response(
        value=bellman.start_value(game, values),
        values=values.astype(dtype),
        policy=jnp.where(point.converged, reply, jnp.nan),
        converged=point.converged,
    )


def _of_choice(table: Shaped[Array, "*outcomes B S"], choice: UInt32[Array, "S"]) -> Array:
    """A sum of masks, which unlike a lookup works on whole vectors."""
    chosen = lax.broadcasted_iota(
        choice.dtype, table.shape, table.ndim - 2
    ) == lax.broadcast_to_rank(choice, table.ndim)
    return jnp.where(chosen, table, 0).sum(-2, table.dtype)


def _swept(chosen: Backup, values: Values, most_ratio: Float[Array, ""]) -> Values:
    """Nearer the values of a fixed reply, by a few backups and then Aitken's extrapolation.

    Backups go in pairs, since play that stalls often swings between two states.
    """

    def sweep(_: Array, loop: tuple[Values, Values, Values]) -> tuple[Values, Values, Values]:
        values = chosen(chosen(loop[0]))
        return values, values - loop[0], loop[1]

    values, change, earlier = lax.fori_loop(0, _SWEEP_PAIRS, sweep, (values, values, values))
    overlap, (size, earlier_size) = (
        (change * earlier).sum(),
        ((x * x).sum() for x in (change, earlier)),
    )
    one_mode = (overlap > 0) & (overlap**2 >= _LEAST_ALIGNMENT * size * earlier_size)
    ratio = jnp.where(one_mode, jnp.minimum(overlap / earlier_size, most_ratio), 0)
    return values + change * (ratio / (1 - ratio))
