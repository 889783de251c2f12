"""Handing over from an iteration to a direct method, also under `jit` and `vmap`."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float

from jaxmarl_minimax import checks
from jaxmarl_minimax.pytree import in_any_run
from jaxmarl_minimax.solvers.bellman import Game, may_be_slow

Answer = TypeVar("Answer")


class Handover(NamedTuple):
    """When an iteration gives up, and whether a direct method may then take over.

    `slow` is False if the game is known to need none, which makes for a smaller program.
    """

    max_iterations: ArrayLike
    possible: Bool[ArrayLike, ""]
    slow: bool

    @classmethod
    def of(cls, game: Game, max_iterations: ArrayLike, slow: bool = True) -> "Handover":
        """A direct method costs more the larger the game, so larger games iterate for longer."""
        possible = slow and may_be_slow(game)
        if not checks.is_traced(possible) and not possible:
            return cls(max_iterations, False, False)
        patience = 256 + len(game.initial) // 16
        possible &= max_iterations > patience
        where = jnp.where if checks.is_traced(possible) else np.where
        return cls(where(possible, patience, max_iterations), possible, True)


def unless_solved(
    answer: Answer,
    solved: Bool[Array, "*batch"],
    possible: Bool[ArrayLike, ""],
    solve: Callable[..., Answer],
    shared: Any,
    *policies: Float[Array, "*#batch S actions"],
) -> Answer:
    """`answer`, with `solve(shared, *policies)` from the host for each item that is not `solved`.

    An item that is too large for it stays as it was.
    """
    if not checks.is_traced(possible) and not possible:
        return answer
    needed, batch = possible & ~solved, solved.shape

    def on_host(answer: Answer, needed: np.ndarray, shared: Any, *policies: Array) -> Answer:
        answer = jax.tree.map(np.array, answer)
        for index in map(tuple, np.argwhere(needed)):
            items = (np.broadcast_to(x, batch + x.shape[-2:])[index] for x in policies)
            with contextlib.suppress(MemoryError), np.errstate(over="ignore", invalid="ignore"):
                found = solve(jax.tree.map(np.asarray, shared), *items)
                for table, item in zip(*map(jax.tree.leaves, (answer, found)), strict=True):
                    table[index] = item
        return answer

    arguments = answer, needed, shared, *policies
    if not checks.is_traced(arguments):
        return jax.tree.map(jnp.asarray, on_host(*arguments)) if needed.any() else answer
    return lax.cond(
        in_any_run(needed.any()), lambda: _callback(on_host, *arguments), lambda: answer
    )


def _callback(function: Callable[..., Answer], answer: Answer, *others: Any) -> Answer:
    """Floats cross as their bytes: the thread that gets them may be outside 64-bit mode."""
    arguments = jax.tree.map(jnp.asarray, (answer, *others))
    types = jax.eval_shape(lambda: arguments)

    def to_bytes(x: Any) -> Any:
        return x.reshape(*x.shape, 1).view(np.uint8) if x.dtype.itemsize == 8 else x

    def from_bytes(x: Any, like: jax.ShapeDtypeStruct) -> Any:
        return x.view(like.dtype).reshape(like.shape) if like.dtype.itemsize == 8 else x

    def call(raw: Any) -> Any:
        given = jax.tree.map(from_bytes, jax.tree.map(np.asarray, raw), types)
        return jax.tree.map(to_bytes, function(*given))

    raw = jax.tree.map(to_bytes, arguments)
    found = jax.pure_callback(call, jax.eval_shape(lambda: raw[0]), raw, vmap_method="sequential")
    return jax.tree.map(from_bytes, found, types[0])
