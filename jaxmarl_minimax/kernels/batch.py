"""A batch of calls to one program, and the ways of running it that work on every platform."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jaxtyping import Int

from jaxmarl_minimax.kernels.indexing import read, write

SMALL = 16  # arrays up to this size are values to keep in registers, and never tables


@dataclasses.dataclass(frozen=True)
class Batch:
    """Each argument leads with the batch's axes, with length 1 where it is shared.

    `threads` is whether each item is small enough to be worth a GPU thread of its own.
    """

    program: ClosedJaxpr
    shape: tuple[int, ...]
    args: Sequence[Array]
    threads: bool = True

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def stacked(self, i: int) -> Array:
        """Argument i as `[position, ...]`. Each item has its own copy of what it may write."""
        aval, arg = self.program.in_avals[i], self.args[i]
        if in_place(self.program, i):
            arg = jnp.broadcast_to(arg, self.shape + aval.shape)
        return arg.reshape(math.prod(arg.shape[: len(self.shape)]), *aval.shape)

    def position(self, item: Int[Array, ""], i: int) -> Int[Array, ""]:
        """Where in `stacked(i)` the batch's `item` finds its argument."""
        lengths = self.args[i].shape[: len(self.shape)]
        if lengths == self.shape or in_place(self.program, i):
            return item
        position = jnp.zeros_like(item)
        for axis, length in enumerate(lengths):
            if length > 1:
                stride = jnp.int32(math.prod(self.shape[axis + 1 :]))
                position = position * length + lax.rem(lax.div(item, stride), jnp.int32(length))
        return position

    def unstacked(self, outputs: Sequence[Array]) -> list[Array]:
        """The program's outputs, given item after item, with the batch's axes in front."""
        pairs = zip(outputs, self.program.out_avals, strict=True)
        return [output.reshape(self.shape + aval.shape) for output, aval in pairs]


def in_place(program: ClosedJaxpr, i: int) -> bool:
    """Whether output i is a table that can take over the memory of argument i."""
    sides = program.in_avals[i : i + 1], program.out_avals[i : i + 1]
    before, after = ([(x.shape, x.dtype) for x in side if x.size > SMALL] for side in sides)
    return bool(before) and before == after


def run_in_turn(batch: Batch) -> Sequence[Array]:
    """Run the batch as a loop over its items, so that each takes only its own branches."""
    program, stacks = batch.program, list(map(batch.stacked, range(len(batch.args))))

    def run_item(item: Array, stored: list[Array]) -> list[Array]:
        sources = (stored[i] if in_place(program, i) else x for i, x in enumerate(stacks))
        args = (read(x, batch.position(item, i)) for i, x in enumerate(sources))
        results = jaxpr_as_fun(program)(*args)
        return [write(*pair, item) for pair in zip(stored, results, strict=True)]

    stored = [
        stacks[i] if in_place(program, i) else jnp.zeros((batch.size, *x.shape), x.dtype)
        for i, x in enumerate(program.out_avals)
    ]
    return batch.unstacked(lax.fori_loop(jnp.int32(0), jnp.int32(batch.size), run_item, stored))


def run_in_lockstep(batch: Batch) -> Sequence[Array]:
    """Run the batch with plain `vmap`."""
    function = jaxpr_as_fun(batch.program)
    for axis in reversed(range(len(batch.shape))):
        in_axes = [None if arg.shape[axis] == 1 else 0 for arg in batch.args]
        function = jax.vmap(function, in_axes, axis_size=batch.shape[axis])
    shared = [[axis for axis in range(len(batch.shape)) if x.shape[axis] == 1] for x in batch.args]
    return function(*map(lax.squeeze, batch.args, shared))
