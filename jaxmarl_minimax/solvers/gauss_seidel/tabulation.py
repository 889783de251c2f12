"""Tables with a row for each state of a `NumberedGame`: a policy's, or the game's own."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.checks import Table
from jaxmarl_minimax.core.numbered import NumberedGame
from jaxmarl_minimax.core.progress import Progress
from jaxmarl_minimax.core.pytree import as_pytree
from jaxmarl_minimax.kernels import indices
from jaxmarl_minimax.solvers.certificate import Side
from jaxmarl_minimax.solvers.gauss_seidel.stages import Functions, stacked
from jaxmarl_minimax.solvers.gauss_seidel.sweepers import thread_pool

PolicyFunction = Callable[[PyTree], Table]

_BATCH = 1024  # states whose hidden layers stay in cache
_BATCHES_A_CALL = 64
_MOST_PYTHON_CALLS = 10**6


class Listed(NamedTuple):
    """The tables of a `MarkovGame`."""

    prob: Float[Array, "S A B K"]
    reward: Float[Array, "S A B K"]
    successor: Int[Array, "S A B K"]
    terminal: Bool[Array, "S A B K"]
    row_legal: Bool[Array, "S A"]
    col_legal: Bool[Array, "S B"]
    initial: Float[Array, "S"]
    discount: Float[Array, ""]


@jax.jit
def listed(stages: Functions) -> Listed:
    def one(number: Int[Array, ""]) -> PyTree:
        stage = stages.at(number)
        prob, reward, successor, terminal = (
            jnp.moveaxis(x, 0, -1) for x in stacked(stage.moves(None))
        )
        used = (prob > 0) & stage.legal[0][:, None, None] & stage.legal[1][None, :, None]
        prob, reward = (jnp.where(used, x, 0).astype(float) for x in (prob, reward))
        successor = jnp.where(used & ~terminal, successor, 0).astype(jnp.int32)
        return prob, reward, successor, terminal, *stage.legal, stage.initial.astype(float)

    return Listed._make([*jax.vmap(one)(indices(stages.count)), stages.discount])


@jax.jit(static_argnames="player")
def legal_table(stages: Functions, player: Side) -> Bool[Array, "S actions"]:
    return jax.vmap(lambda number: stages.at(number).legal[player == "col"])(indices(stages.count))


@jax.jit
def likeliest_start(game: NumberedGame) -> Int[Array, ""]:
    """The first, if several tie."""
    states = jax.vmap(game.state_at)(indices(game.state_count))
    return jnp.argmax(jax.vmap(game.start_probability)(states))


def fitted(policy: PolicyFunction, game: object) -> PolicyFunction:
    """A trained policy may have learnt on another pitch, say, and must now read this one."""
    return policy.for_game(game) if hasattr(policy, "for_game") else policy


def probabilities(decision: Table, actions: int) -> Float[Array, "..."]:
    """A deterministic policy may give its action instead."""
    array = jnp.asarray(decision)
    chosen = not array.ndim and jnp.issubdtype(array.dtype, jnp.integer)
    return jax.nn.one_hot(array, actions, dtype=float) if chosen else array.astype(float)


def policy_table(
    stages: Functions, policy: PolicyFunction, player: Side, shown: bool
) -> Float[Array | np.ndarray, "S actions"]:
    """`policy` in every state."""
    game, count, function = stages.game, stages.count, as_pytree(fitted(policy, stages.game))
    shape = (stages.shape[player == "col"],)
    try:
        found = _evaluated.eval_shape(game, function, player, indices(1))
    except (TypeError, jax.errors.JAXIndexError) as error:
        if count > _MOST_PYTHON_CALLS or checks.is_traced(stages):
            raise ValueError(f"policy must work under jit here, but it fails: {error}") from error
        return _called_in_python(game, count, function, shape)
    checks.check_shape("what policy returns", np.empty(found.shape[1:]), shape, "[actions]")
    if checks.is_traced(stages, function, indices(1)):
        return _evaluated(game, function, player, indices(count))

    table, size = np.empty((count, *shape), found.dtype), min(_BATCH * _BATCHES_A_CALL, count)
    progress, x64 = Progress(shown, transient=True), jax.enable_x64.value

    def fill(first: int) -> None:
        numbers = np.arange(first, first + size, dtype=np.int32).clip(None, count - 1)
        with jax.enable_x64(x64):
            table[first : first + size] = np.asarray(_evaluated(game, function, player, numbers))[
                : count - first
            ]
        progress.advance(size)

    with progress.displayed(), thread_pool() as pool:
        progress.begin(count, "evaluating the policy")
        list(pool.map(fill, range(0, count, size)))
    return table


@jax.jit(static_argnames="player")
def _evaluated(
    game: NumberedGame, policy: PolicyFunction, player: Side, numbers: Int[Array, "n"]
) -> Float[Array, "n ..."]:
    def one(number: Int[Array, ""]) -> Float[Array, "..."]:
        state = game.state_at(number)
        return probabilities(policy(state), len(game.legal(state)[player == "col"]))

    return lax.map(one, numbers, batch_size=min(_BATCH, len(numbers)))


def _called_in_python(
    game: NumberedGame, count: int, policy: PolicyFunction, shape: tuple[int, ...]
) -> Float[np.ndarray, "S actions"]:
    """For a function that JAX cannot trace, such as one with an `if`."""
    leaves, structure = jax.tree.flatten(jax.device_get(jax.vmap(game.state_at)(indices(count))))
    table = np.empty((count, *shape))
    for number, state in enumerate(zip(*leaves, strict=True)):
        decision = policy(jax.tree.unflatten(structure, state))
        row = np.arange(*shape) == decision if isinstance(decision, int | np.integer) else decision
        checks.check_shape("what policy returns", row, shape, "[actions]")
        table[number] = row
    return table
