"""The machine that is one GPU thread: JAX on scalars alone, with tables in Pallas references."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, Ref, lax

from jaxmarl_minimax.kernels.compiler.machine import (
    BOOL,
    Machine,
    Memory,
    Position,
    UnsupportedError,
    Value,
    Values,
)

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "and": lax.bitwise_and,
    "not": lax.bitwise_not,
    "or": lax.bitwise_or,
    "xor": lax.bitwise_xor,
}
# Mosaic has no arithmetic on bytes, so it is done in 32 bits. These would notice.
_ON_BITS = "clz", "population_count", "shift_right_logical"


class Thread(Machine):
    """A memory's handle is a reference, `[row, element]`, and the thread's own row."""

    platform = "cuda"
    index_dtype = np.dtype(np.int32)
    most_lanes = 1
    # A 12x12 game's tableau. More take too long to compile.
    most_computed = most_registers = most_selects = most_unrolled = 170

    def __init__(self, float_functions: Mapping[str, Callable[..., Array]]) -> None:
        """These stand in for `lax`'s."""
        super().__init__()
        self._float_functions = float_functions

    def _apply(self, name: str, operands: Values, dtype: np.dtype) -> Value:
        first, last = operands[0], operands[-1]
        if name == "convert_element_type" and dtype == BOOL:
            return self.apply("ne", first, first.dtype.type(0))
        if name in ("bitcast_convert_type", "convert_element_type"):
            return getattr(lax, name)(first, dtype)
        if name == "select_n" and first.dtype != BOOL:
            found, *others = operands[1:]
            for i, case in enumerate(others, 1):
                found = self.select(self.apply("ge", first, first.dtype.type(i)), case, found)
            return found
        if last.dtype.kind in "iu" and last.dtype.itemsize == 1 and name not in _ON_BITS:
            widened = (x if x.dtype == BOOL else self.convert(x, np.int32) for x in operands)
            return self.convert(self.apply(name, *widened), dtype)
        if first.dtype.kind == "f" and name in self._float_functions:
            return self._float_functions[name](*operands)
        return (_FUNCTIONS.get(name) or getattr(lax, name))(*operands)

    def pack(self, scalars: Values) -> Value:
        return scalars[0]

    def extract(self, value: Value, lane: int) -> Value:
        return value

    def widen(self, value: Value, lanes: int) -> Value:
        return value

    def across_lanes(self, name: str, value: Value) -> Value:
        return value

    def allocate(self, size: int, dtype: np.dtype) -> Memory:
        self._too_large()

    def constant_memory(self, array: np.ndarray) -> Memory:
        self._too_large()

    def spill_later(self, tiles: Values) -> Callable[[], Memory]:
        return self._too_large

    def repeat(self, *_: object, **__: object) -> Values:
        self._too_large()

    def load(self, memory: Memory, position: Position) -> Value:
        reference, index = self._entry(memory, position)
        return reference[index] != 0 if memory.dtype == BOOL else reference[index]

    def store(self, memory: Memory, position: Position, value: Value) -> None:
        reference, index = self._entry(memory, position)
        reference[index] = jnp.asarray(value).astype(reference.dtype)

    def prefetch(self, memory: Memory, position: Position, length: int) -> None:
        """Other warps run while this one waits."""

    def switch(self, index: Value, branches: Sequence[Callable[[], Values]]) -> Values:
        return lax.switch(index, [functools.partial(self._traced, branch) for branch in branches])

    def loop(
        self, goes_on: Callable[[Values], Value], body: Callable[[Values], Values], start: Values
    ) -> Values:
        def test(values: Values) -> Value:
            return self._traced(lambda: [goes_on(values)])[0]

        return lax.while_loop(test, lambda values: self._traced(lambda: body(values)), list(start))

    def _traced(self, block: Callable[[], Values]) -> Values:
        with self.scope():
            return list(block())

    def _entry(self, memory: Memory, position: Position) -> tuple[Ref, tuple[Array, Value]]:
        reference, row = cast(tuple[Ref, Array], memory.handle)
        return reference, (row, self.value_of(position))

    def _too_large(self) -> NoReturn:
        raise UnsupportedError(f"an array of over {self.most_registers} elements")
