"""The decision process that a fixed policy leaves, by modified policy iteration in float64."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float, Int, Shaped, UInt32

from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.kernels import array_kernel
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.bellman import Accuracy, Backup, FixedPoint, Game, Values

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
        converged: Whether the values have settled.
    """

    value: Float[Array, "*batch"]
    values: Float[Array, "*batch S"]
    policy: Float[Array, "*batch S B"]
    converged: Bool[Array, "*batch"]


class Model(NamedTuple):
    """What all policies in a game share. The responder has the second axis of actions.

    `leaving` is the chance that play does not go on in the same state, for a game that
    `may_be_slow`. With it, a wait in one state is summed in closed form, however long it is.
    """

    backup: Backup
    leaving: Float[Array, "A B S"] | None
    legal: Bool[Array, "S B"]

    @classmethod
    def of(cls, game: Game, slow: bool) -> "Model":
        return cls(_backup(game, game.reward), _leaving(game) if slow else None, game.col_legal)

    def paying(self, game: Game, reward: Shaped[Array, "S A B K"]) -> "Model":
        """The same moves, with other rewards."""
        expected = _expected_reward(game, reward.astype(game.reward.dtype))
        return self._replace(backup=self.backup._replace(reward=expected))

    def mirrored(self, game: Game) -> "Model":
        """With the row player as the responder."""
        return Model(*_swap_actions((self.backup, self.leaving)), game.row_legal)


# Kernels of their own, so that a batch of policies shares the work.
_backup, _expected_reward = array_kernel(Backup.of), array_kernel(bellman.expected_reward)


@array_kernel
def _leaving(game: Game) -> Float[Array, "A B S"]:
    states = lax.broadcasted_iota(np.int32, game.successor.shape, 0)
    lost = jnp.where(~game.terminal & (game.successor == states), 1 - jnp.float64(game.discount), 1)
    return jnp.moveaxis((bellman.outcome_probabilities(game) * lost).sum(-1), 0, -1)


@array_kernel
def _swap_actions(tables: tuple[Backup, Array | None]) -> tuple[Backup, Array | None]:
    return jax.tree.map(lambda table: table.swapaxes(-3, -2), tables)


class Search(NamedTuple):
    """How to look for a response. With `bound`, its values err on the responder's side."""

    start: Float[Array | np.ndarray, "S"]
    tolerance: ArrayLike
    max_iterations: ArrayLike
    bound: bool | Array = False


def _respond(
    game: Game, model: Model, sign: int | Array, policy: Float[Array, "S A"], search: Search
) -> Response:
    """Minimise `sign` times the payoff.

    At discount 1 it converges only if play ends whatever the responder does: otherwise Bellman's
    equations have many solutions.
    """
    backup = _against(model, sign, policy)
    horizon = bellman.horizon_of(game)
    if model.leaving is not None:
        longest = functools.partial(_longest_horizon, backup, search.max_iterations)
        horizon = lax.cond(game.discount == 1, longest, lambda: bellman.horizon_of(game))
    # Without cycles, one backup a move is enough.
    without_cycles = (game.discount == 1) & (model.leaving is None)
    smallest = bellman.smallest_reward(backup.reward)
    accuracy = Accuracy(search.tolerance, horizon, game.initial, smallest)

    def improve(state: tuple[Values, Array], iteration: Array) -> tuple[tuple, FixedPoint]:
        values, choice = state
        q = backup(values)
        best = q.min(0)
        choice = jnp.where(_of_choice(q, choice) <= best, choice, lax.argmin(q, 0, np.uint32))
        chosen = Backup(*(_of_choice(table, choice) for table in backup))
        # A bound on the sizes costs much less than they do, and rules out most iterations.
        sizes = jnp.abs(chosen.reward) + jnp.abs(values).max()
        near = (jnp.abs(best - values) <= 2 * accuracy.allowed(best, sizes)).all()
        sizes = lax.cond(near | search.bound, lambda: chosen.sizes(values), lambda: sizes)
        allowed = accuracy.allowed(best, sizes)
        # Values that no backup lowers are a proven lower bound. A margin brings them to that side.
        margin = jnp.where(search.bound, allowed, 0)
        change = best - values - margin
        converged = (jnp.abs(change) <= allowed).all()
        most_ratio = jnp.where(iteration < _EXTRAPOLATED, (1 - 1 / horizon) ** 2, 0)
        following = lax.cond(
            converged | without_cycles,
            lambda: best - margin,
            lambda: _swept(
                chosen._replace(reward=chosen.reward - margin), best - margin, most_ratio
            ),
        )
        return (following, choice), FixedPoint(best, jnp.abs(change).max(), converged)

    states, actions = model.legal.shape
    start = jnp.where(jnp.isfinite(search.start), sign * jnp.float64(search.start), 0)
    limit = jnp.where(horizon < jnp.inf, search.max_iterations, 0)
    (_, choice), status, _ = bellman.iterate(
        improve, (start, jnp.zeros(states, np.uint32)), states, limit
    )
    dtype, value = game.reward.dtype, bellman.start_value(game, status.values)
    value -= jnp.where(search.bound, jnp.abs(value) * jnp.finfo(dtype).eps, 0)  # rounded down
    return Response(
        value=jnp.where(value == 0, 0, sign * value).astype(dtype),
        values=(sign * status.values).astype(dtype),
        policy=jnp.where(status.converged, jax.nn.one_hot(choice, actions, dtype=dtype), jnp.nan),
        converged=status.converged,
    )


respond = array_kernel(_respond)


@array_kernel
def evaluate(
    game: Game, model: Model, search: Search, row: Float[Array, "S A"], col: Float[Array, "S B"]
) -> tuple[Float[Array, ""], Float[Array, "S"]]:
    """The values of a pair of policies: of a process with pairs of actions and only one reply."""
    backup, leaving = jax.tree.map(
        lambda table: table.reshape(*table.shape[:-3], -1, 1, len(row)), model[:2]
    )
    model = Model(backup, leaving, jnp.ones((len(row), 1), bool))
    joint = (jnp.float64(row)[:, :, None] * col[:, None, :]).reshape(len(row), -1)
    found = _respond(game, model, 1, joint, search)
    return found.value, found.values


def _against(model: Model, sign: int | Array, policy: Float[Array, "S A"]) -> Backup:
    """The fixed player's action becomes part of the outcome."""
    prob, outcomes = bellman.normalised(policy).T[:, None, :], (-1, *model.legal.T.shape)
    reward, weight, successor = model.backup
    reward, weight = sign * (prob * reward).sum(0), prob[None] * weight
    if model.leaving is not None:
        leaving = (prob * model.leaving).sum(0)
        repeats = jnp.where(leaving > 0, 1 / leaving, 0)
        reward = jnp.where((leaving > 0) | (reward == 0), reward * repeats, jnp.nan)
        stays = successor == lax.broadcasted_iota(np.uint32, successor.shape, 3)
        weight = jnp.where(stays, 0, weight * repeats[None, None])
    reward = jnp.where(model.legal.T, reward, jnp.inf)
    return Backup(reward, weight.reshape(outcomes), successor.reshape(outcomes))


def _longest_horizon(backup: Backup, max_iterations: ArrayLike) -> Float[Array, ""]:
    """A bound on the expected number of moves, whatever the responder does; or infinity."""
    moves = backup._replace(reward=jnp.zeros_like(backup.reward))

    def unended(loop: tuple[Values, Int[Array, ""]]) -> Array:
        return (loop[0].max() > 0.5) & (loop[1] < max_iterations)

    playing, steps = lax.while_loop(
        unended,
        lambda loop: (moves(loop[0]).max(0), loop[1] + 1),
        (jnp.ones(backup.reward.shape[-1], jnp.float64), jnp.int32(0)),
    )
    return jnp.where(playing.max() <= 0.5, 2 * jnp.float64(steps), jnp.inf)


def _of_choice(table: Shaped[Array, "*outcomes B S"], choice: UInt32[Array, "S"]) -> Array:
    """A sum of masks, which unlike a lookup works on whole vectors."""
    actions = lax.broadcasted_iota(choice.dtype, table.shape, table.ndim - 2)
    chosen = actions == lax.broadcast_to_rank(choice, table.ndim)
    return jnp.where(chosen, table, 0).sum(-2, table.dtype)


def _swept(chosen: Backup, values: Values, most_ratio: Float[Array, ""]) -> Values:
    """Nearer the values of a fixed reply, by a few backups and then Aitken's extrapolation.

    Backups go in pairs, since play that stalls often swings between two states.
    """

    def sweep(_: Array, loop: tuple[Values, Values, Values]) -> tuple[Values, Values, Values]:
        values = chosen(chosen(loop[0]))
        return values, values - loop[0], loop[1]

    values, change, earlier = lax.fori_loop(0, _SWEEP_PAIRS, sweep, (values, values, values))
    overlap = (change * earlier).sum()
    size, earlier_size = ((x * x).sum() for x in (change, earlier))
    one_mode = (overlap > 0) & (overlap**2 >= _LEAST_ALIGNMENT * size * earlier_size)
    ratio = jnp.where(one_mode, jnp.minimum(overlap / earlier_size, most_ratio), 0)
    return values + change * (ratio / (1 - ratio))
