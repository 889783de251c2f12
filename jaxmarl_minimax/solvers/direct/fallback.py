"""Handing over from an iteration to a direct method, also under `jit` and `vmap`."""

import contextlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.checks import Numbers
from jaxmarl_minimax.core.pytree import in_any_run
from jaxmarl_minimax.solvers.bellman import Flag, Game, may_be_slow

Answer = dict[str, Array]
HostAnswer = Mapping[str, ArrayLike]


class Handover(NamedTuple):
    """When an iteration gives up, and whether a direct method may then take over.

    `slow` is False if the game is known to need none, which makes for a smaller program.
    """

    max_iterations: ArrayLike
    possible: Flag
    slow: bool

    @classmethod
    def of(cls, game: Game, max_iterations: ArrayLike, slow: bool = True) -> "Handover":
        """A direct method costs more the larger the game, so larger games iterate for longer."""
        possible = slow and may_be_slow(game)
        if _is_false(possible):
            return cls(max_iterations, False, False)
        xp = jnp if checks.is_traced(possible, max_iterations) else np
        patience = 256 + len(game.initial) // 16
        reached = possible & (xp.asarray(max_iterations) > patience)
        return cls(xp.where(reached, patience, max_iterations), reached, True)


def unless_solved(
    answer: Answer,
    solved: Bool[Array, "*batch"],
    possible: Flag,
    solve: Callable[..., HostAnswer],
    shared: tuple[Game | ArrayLike, ...],
    *matrices: Float[Array, "*#batch _ _"],
) -> Answer:
    """`answer`, with `solve(*shared, *matrices)` from the host for each item that is not `solved`.

    An item that is too large for it stays as it was.
    """
    if _is_false(possible):
        return answer

    def on_host(arguments: PyTree) -> HostAnswer:
        found, needed, shared, matrices = jax.tree.map(np.asarray, arguments)
        found = {name: np.array(table) for name, table in found.items()}
        for index in map(tuple, np.argwhere(needed)):
            items = (np.broadcast_to(x, needed.shape + x.shape[-2:])[index] for x in matrices)
            with contextlib.suppress(MemoryError), np.errstate(over="ignore", invalid="ignore"):
                for name, item in solve(*shared, *items).items():
                    found[name][index] = item
        return found

    needed = possible & ~solved
    arguments = answer, needed, shared, matrices
    if not checks.is_traced(arguments):
        return jax.tree.map(jnp.asarray, on_host(arguments)) if needed.any() else answer
    return lax.cond(in_any_run(needed.any()), lambda: _callback(on_host, arguments), lambda: answer)


def _is_false(flag: Flag) -> bool:
    return not checks.is_traced(flag) and not flag


def _callback(function: Callable[[PyTree], HostAnswer], arguments: tuple[PyTree, ...]) -> Answer:
    """Its result is shaped like the first argument.

    64-bit arrays cross as their bytes, since the thread that gets them may be outside 64-bit mode.
    """
    arguments = jax.tree.map(jnp.asarray, arguments)
    types = jax.eval_shape(lambda: arguments)

    def to_bytes(x: Numbers) -> Numbers:
        return x.reshape(*x.shape, 1).view(np.uint8) if x.dtype.itemsize == 8 else x

    def from_bytes(x: Numbers, like: jax.ShapeDtypeStruct) -> Numbers:
        return x.view(like.dtype).reshape(like.shape) if like.dtype.itemsize == 8 else x

    def call(raw: tuple[PyTree, ...]) -> HostAnswer:
        given = jax.tree.map(from_bytes, jax.tree.map(np.asarray, raw), types)
        return jax.tree.map(to_bytes, function(given))

    raw = jax.tree.map(to_bytes, arguments)
    found = jax.pure_callback(call, jax.eval_shape(lambda: raw[0]), raw, vmap_method="sequential")
    return jax.tree.map(from_bytes, found, types[0])
