"""Choosing how to sweep a game, if sweeps suit it."""

import functools
import math
from collections.abc import Callable
from typing import TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.memory import check_fits, free_memory
from jaxmarl_minimax.core.numbered import NumberedGame
from jaxmarl_minimax.core.pytree import unchecked
from jaxmarl_minimax.kernels import Index, array_kernel, indices, kernel
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.bellman import Game
from jaxmarl_minimax.solvers.certificate import GameSolution
from jaxmarl_minimax.solvers.gauss_seidel import faults
from jaxmarl_minimax.solvers.gauss_seidel.stages import Functions, Stages, Tables
from jaxmarl_minimax.solvers.gauss_seidel.sweepers import InKernel, OnThreads
from jaxmarl_minimax.solvers.gauss_seidel.topology import forward_order, moves_are_local
from jaxmarl_minimax.solvers.mdp import Response, Search

type Task[Answer] = Callable[..., Answer]  # of a `Sweeper`, a `Search`, and its own arguments

_MOST_LISTED_OUTCOMES = 2**25
_PATIENCE = 1000  # sweeps, which cost about as much as the other solvers would
# On smaller tables, a call for each sweep costs more than sweeping saves.
_OUTCOMES_TO_SWEEP, _STATES_TO_ORDER = 2**20, 2**12
_OUTCOMES_WORTH_A_BAR = 2**22
_BYTES_OF_VALUES = 80  # for each state: the values, their bounds, and the last few iterates


def is_functions(game: object) -> TypeGuard[NumberedGame]:
    """Whether it is meant as a game of functions, even if it lacks some members."""
    return any(callable(getattr(game, name, None)) for name in ("step", "outcomes", "state_at"))


def checked_functions(game: NumberedGame) -> Functions:
    """Refuse at once a game that is malformed, or too large."""
    shape, discount = faults.checked_shape(game), jnp.asarray(game.discount, float)
    arrays = jax.tree.map(jnp.asarray, game)
    stages = Functions(arrays, discount, int(game.state_count), shape, jax.enable_x64.value)
    each = _BYTES_OF_VALUES + discount.dtype.itemsize * (sum(shape[:2]) + max(shape[:2]))
    what = f"{stages.count:,} states"
    check_fits(what, stages.count * each, "memory to solve", free_memory(), "use a smaller game")
    return stages


def check_solvable(game: NumberedGame, traced: bool) -> None:
    """Raise now whatever a solver would. One that is `traced` could only answer NaN."""
    stages = checked_functions(game)
    if not is_staged(stages):
        with OnThreads.started(stages, shows_progress(stages, None)) as sweeper:
            faults.check_rules(stages, sweeper.survey)
            if traced:
                _check_ends(sweeper, "a game inside training")


def _check_ends(sweeper: OnThreads, which: str) -> None:
    """Where play can stall, values that have settled prove nothing."""
    if not sweeper.acyclic and np.asarray(sweeper.stages.discount) == 1:
        raise ValueError(
            f"at discount 1, {which} is solved only if every move leads to a state with a higher"
            " number; lower the discount"
        )


def search_in(
    stages: Stages,
    start: Float[Array | np.ndarray, "S"] | None,
    tolerance: ArrayLike | None,
    max_iterations: ArrayLike,
) -> Search:
    """A solver's arguments, checked."""
    dtype = stages.discount.dtype
    guess = np.zeros(stages.count, dtype) if start is None else start
    checks.check_shape("start", guess, (stages.count,), "[S]")
    return Search(guess, bellman.tolerance_in(dtype, tolerance, max_iterations), max_iterations)


def shows_progress(stages: Stages, progress: bool | None) -> bool:
    """By default, only where there is long enough to wait."""
    if progress is None:
        return stages.count * math.prod(stages.shape) >= _OUTCOMES_WORTH_A_BAR
    checks.check_flag("progress", progress)
    return progress


def on_functions[Answer: (GameSolution, Response)](
    task: Task[Answer], stages: Functions, search: Search, *args: PyTree, progress: bool
) -> Answer | None:
    """What `task` finds; or None, if the game is better listed and left to the other solvers."""
    if is_staged(stages, search, args):
        return _in_kernel(task)(stages, search, *args)
    with OnThreads.started(stages, progress) as sweeper:
        faults.check_rules(stages, sweeper.survey)
        if stages.count * math.prod(stages.shape) <= _MOST_LISTED_OUTCOMES:
            return _unless_slow(task, sweeper, search, *args)
        _check_ends(sweeper, f"a game of over {_MOST_LISTED_OUTCOMES:,} outcomes")
        return task(sweeper, search, *args)


def on_tables[Answer: (GameSolution, Response)](
    task: Task[Answer], game: Game, search: Search, *policies: Array, progress: bool | None
) -> Answer | None:
    """What `task` finds; or None, if the game is better left to the other solvers."""
    large = game.reward.size >= _OUTCOMES_TO_SWEEP
    if not large and len(game.initial) < _STATES_TO_ORDER:
        return None
    if is_staged(game, search, policies) or not _is_on_cpu(game.reward):
        return None
    order = forward_order(game)
    # With cycles, policy iteration responds sooner, and Newton's method suits play that mixes fast.
    if order is None and (policies or not (large and moves_are_local(game))):
        return None
    if order is None and bellman.may_be_slow(game):
        return None
    order = None if order is None or (np.diff(order) > 0).all() else order
    if order is not None:
        search = search._replace(start=np.asarray(search.start)[order])
        policies = tuple(policy[order] for policy in policies)
    stages = Tables.of(game, order)
    with OnThreads.started(stages, shows_progress(stages, progress)) as sweeper:
        found = _unless_slow(task, sweeper, search, *policies)
    if isinstance(found, GameSolution):
        found = unchecked(found, q=_each_payoffs(stages, found.values, indices(stages.count)))
    if found is None or order is None:
        return found
    places = np.argsort(order)
    return jax.tree.map(lambda x: x[places] if x.ndim else x, found)


def _unless_slow[Answer: (GameSolution, Response)](
    task: Task[Answer], sweeper: OnThreads, search: Search, *args: PyTree
) -> Answer | None:
    """Where sweeps are slow, Newton's method or linear solves do better."""
    if not sweeper.acyclic and np.asarray(sweeper.stages.discount) > bellman.SLOW_DISCOUNT:
        return None
    limit = np.minimum(search.max_iterations, _PATIENCE)
    found = task(sweeper, search._replace(max_iterations=limit), *args)
    return found if found.converged else None


def _payoffs(stages: Stages, values: Float[Array, "S"], number: Index) -> Float[Array, "A B"]:
    return stages.at(number).payoffs(lambda x: jnp.float64(values[x])).astype(values.dtype)


_each_payoffs = jax.jit(jax.vmap(kernel(_payoffs), (None, None, 0)))


def _is_on_cpu(table: Array) -> bool:
    return all(device.platform == "cpu" for device in getattr(table, "devices", tuple)())


def is_staged(*trees: PyTree) -> bool:
    """Whether any is traced, or `jit` is tracing what is done with them."""
    return checks.is_traced(trees, jnp.negative(np.int32(0)))


@functools.cache
def _in_kernel[Answer: (GameSolution, Response)](task: Task[Answer]) -> Task[Answer]:
    def run(stages: Functions, search: Search, *args: PyTree) -> Answer:
        sweeper = InKernel(stages)
        survey = sweeper.survey
        sound = (survey.faulty == stages.count) & (abs(survey.initial - 1) <= checks.SUM_TOLERANCE)
        solvable = sound & (sweeper.acyclic | (stages.discount < 1))
        return task(
            sweeper, search._replace(max_iterations=solvable * search.max_iterations), *args
        )

    return array_kernel(run)
