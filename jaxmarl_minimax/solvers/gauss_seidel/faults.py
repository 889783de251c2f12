"""Naming what a `NumberedGame` gets wrong. A wrong numbering would give a wrong answer silently."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Bool, Int, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import Step, check_members
from jaxmarl_minimax.core.numbered import NumberedGame
from jaxmarl_minimax.kernels import Index, indices
from jaxmarl_minimax.solvers.gauss_seidel.block import Survey
from jaxmarl_minimax.solvers.gauss_seidel.stages import Functions, Shape, for_each_pair

_SAMPLED_OUTCOMES = 2**20


class _Sample(NamedTuple):
    """Each leads with `[states, A, B, K]`. `restored` is whether `state_at` undoes `number`."""

    prob: Array | np.ndarray
    reward: Array | np.ndarray
    terminal: Array | np.ndarray
    successor: Array | np.ndarray
    restored: Array | np.ndarray


def checked_shape(game: NumberedGame) -> Shape:
    """Check its members, and the shapes of what they return."""
    check_members("game", game, NumberedGame)
    checks.check_count(f"{type(game).__name__}.state_count", game.state_count)
    checks.check_number("discount", game.discount, 0, 1)

    def check(game: NumberedGame, number: Index) -> Array:
        state = game.state_at(number)
        masks, outcomes = game.legal(state), game.outcomes(state, number, number)
        if not isinstance(masks, tuple | list) or [np.ndim(x) for x in masks] != [1, 1]:
            raise ValueError("legal must return two boolean vectors")
        pairs = isinstance(outcomes, tuple | list) and all(
            isinstance(x, tuple | list) and len(x) == 2 and isinstance(x[1], Step) for x in outcomes
        )
        if not (pairs and outcomes):
            raise ValueError("outcomes must return a list of (probability, Step)")
        _check_scalar("start_probability", game.start_probability(state), np.number)
        for prob, step in outcomes:
            _check_scalar("an outcome's probability", prob, np.number)
            _check_scalar("an outcome's reward", step.reward, np.number)
            _check_scalar("an outcome's terminated", step.terminated, np.bool)
            _check_scalar("number", game.number(step.state), np.integer)
            if len({jax.tree.structure(step.state), jax.tree.structure(state)}) > 1:
                raise ValueError("outcomes and state_at must give states of the same structure")
        return jnp.zeros((len(masks[0]), len(masks[1]), len(outcomes)))

    return jax.eval_shape(check, game, jnp.int32(0)).shape


def _check_scalar(name: str, value: PyTree, kind: type) -> None:
    array = jnp.asarray(value)
    if array.shape or not jnp.issubdtype(array.dtype, kind):
        raise ValueError(
            f"{name} must be one {kind.__name__}, not {array.dtype} with shape {array.shape}"
        )


def check_rules(stages: Functions, survey: Survey) -> None:
    """Explain the first fault that the survey of every state found.

    That two states share a number shows only in the states themselves. Those are compared for
    every outcome of a small game, and for a million drawn at random from a large one.
    """
    most = max(_SAMPLED_OUTCOMES // math.prod(stages.shape), 1)
    numbers = np.arange(min(stages.count, most), dtype=np.int32)
    if stages.count > most:
        numbers = np.sort(
            np.random.default_rng(0).integers(stages.count, size=most, dtype=np.int32)
        )
        numbers[0] = faulty if (faulty := survey.faulty.min()) < stages.count else 0
    with jax.enable_x64(stages.x64):
        _check_states(stages, numbers)
    if abs((total := survey.initial.sum()) - 1) > checks.SUM_TOLERANCE:
        raise ValueError(f"start_probability sums to {total:.7g} over all the states, not 1")


def _check_states(stages: Functions, numbers: Int[np.ndarray, "n"]) -> None:
    states, renumbered, initial, masks, moves = jax.device_get(_sampled(stages.game, numbers))

    def require(valid: Bool[np.ndarray, "n ..."], fault: str, found: PyTree = None) -> None:
        if not valid.all():
            i, *move = place = np.unravel_index(valid.argmin(), valid.shape)
            state = jax.tree.map(lambda x: x[i].tolist(), states)
            after = ", after actions {} and {}".format(*move) if move else ""
            shown = fault if found is None else fault.format(found[place])
            raise ValueError(f"in state {numbers[i]}, {state}{after}: {shown}")

    require(renumbered == numbers, "number gives {}, so it does not undo state_at", renumbered)
    require(initial >= 0, "start_probability is {:.7g}", initial)
    require(masks[0].any(1) & masks[1].any(1), "a player has no legal action")
    illegal = ~(masks[0][:, :, None, None] & masks[1][:, None, :, None])
    require(illegal | (moves.prob >= 0), "an outcome's probability is {:.7g}", moves.prob)
    total = moves.prob.sum(-1, np.float64, keepdims=True)
    whole = abs(total - 1) <= checks.SUM_TOLERANCE
    require(illegal | whole, "the outcomes' probabilities sum to {:.7g}, not 1", total)
    unused = illegal | (moves.prob == 0)
    require(unused | np.isfinite(moves.reward), "a reward is {}", moves.reward)
    unused |= moves.terminal
    listed = (moves.successor >= 0) & (moves.successor < stages.count)
    beyond = f"the next state's number is {{}}, and numbers run from 0 to {stages.count - 1}"
    require(unused | listed, beyond, moves.successor)
    shared = "the next state's number is {}, but state_at gives another state for that number"
    require(unused | moves.restored, shared, moves.successor)


@jax.jit
def _sampled(game: NumberedGame, numbers: Int[Array, "n"]) -> PyTree:
    def outcome(prob: ArrayLike, step: Step) -> _Sample:
        number = jnp.asarray(game.number(step.state))
        same = jax.tree.map(jnp.array_equal, game.state_at(jnp.int32(number)), step.state)
        restored = jnp.stack(jax.tree.leaves(same)).all()
        return _Sample._make(
            map(jnp.asarray, (prob, step.reward, step.terminated, number, restored))
        )

    def one(number: Index) -> PyTree:
        state = game.state_at(number)
        rows, cols = (jnp.asarray(x, bool) for x in game.legal(state))

        def moves(row: Index, col: Index) -> _Sample:
            each = (outcome(*x) for x in game.outcomes(state, row, col))
            return jax.tree.map(lambda *x: jnp.stack(x), *each)

        found = for_each_pair(moves, indices(len(rows)), indices(len(cols)))
        return state, game.number(state), game.start_probability(state), (rows, cols), found

    return jax.vmap(one)(numbers)
