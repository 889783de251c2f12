"""Arrays during a replay. Each gives the code for its elements, at any index that is in range."""

import abc
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from jaxmarl_minimax.kernels.compiler.machine import (
    Index,
    Machine,
    Memory,
    Position,
    Shape,
    Value,
    Values,
    is_static,
    lanes_of,
)
from jaxmarl_minimax.kernels.compiler.tiles import (
    Element,
    fits_registers,
    flat_position,
    for_each_tile,
    lane_axis,
    tile_width,
    tiles_of,
)

# The memory that a tensor reads, and whether each element reads only its own position there.
Reads = dict[Memory, bool]


class Tensor(abc.ABC):
    """Memory is read only when `at` is called.

    Attributes:
        cost: How many operations one element takes.
        narrow: Whether it is quicker to ask for its elements one at a time than as vectors.
    """

    def __init__(
        self, machine: Machine, shape: Shape, dtype: np.dtype, sources: Sequence["Tensor"] = ()
    ) -> None:
        self.machine, self.shape, self.dtype, self.size = machine, shape, dtype, math.prod(shape)
        self.reads: Reads = {memory: False for x in sources for memory in x.reads}
        self.cost: int = sum(x.cost for x in sources)
        self.narrow: bool = any(x.narrow for x in sources)

    @abc.abstractmethod
    def at(self, index: Sequence[Position]) -> Value: ...

    @property
    def fits_registers(self) -> bool:
        return fits_registers(self.machine, self.shape)

    @property
    def width(self) -> int:
        return 1 if self.narrow else tile_width(self.machine, self.shape)

    def scalar(self) -> Value:
        return self.at([0] * len(self.shape))

    def tiles(self) -> list[Value]:
        indices = tiles_of(self.machine, self.shape, tile_width(self.machine, self.shape))
        return [self.machine.widen(self.at(index), lanes_of(index)) for index in indices]

    def in_registers(self) -> "Registers":
        return Registers(self.machine, self.shape, self.dtype, self.tiles())

    def window(self, starts: Sequence[Position], shape: Shape) -> "Tensor":
        if shape == self.shape:
            return self
        return self.view(shape, lambda index: [i + x for i, x in zip(index, starts, strict=True)])

    def view(
        self, shape: Shape, source: Callable[[Sequence[Position]], Sequence[Position]]
    ) -> "Tensor":
        """The tensor whose element at `index` is this one's at `source(index)`."""
        return Formula(self.machine, shape, self.dtype, lambda i: self.at(source(i)), [self])

    def write_to(self, target: "Stored", starts: Sequence[Position]) -> None:
        """Store it as the window of `target` that begins at `starts`."""

        def write(index: Sequence[Position], _: Values) -> Values:
            position = flat_position(
                target.shape, [i + x for i, x in zip(index, starts, strict=True)]
            )
            self.machine.store(target.memory, position, self.at(index))
            return ()

        if self.size:
            for_each_tile(self.machine, self.shape, self.width, write)


class Formula(Tensor):
    """Elements that are computed each time that they are read, which fuses them with the reader."""

    def __init__(
        self,
        machine: Machine,
        shape: Shape,
        dtype: np.dtype,
        element: Element,
        sources: Sequence[Tensor] = (),
        *,
        cost: int = 0,
        narrow: bool = False,
    ) -> None:
        super().__init__(machine, shape, dtype, sources)
        self._element, self.cost, self.narrow = element, self.cost + cost, self.narrow or narrow

    @classmethod
    def filled(cls, machine: Machine, shape: Shape, value: Value) -> "Formula":
        return cls(machine, shape, value.dtype, lambda _: value)

    def at(self, index: Sequence[Position]) -> Value:
        # Nothing that a formula reads is overwritten while it is in use, so once is enough.
        bases = [x.base for x in index if isinstance(x, Index) and x.base is not None]
        static = (
            x if isinstance(x, int) else (x.base is None, x.offset, x.step, x.lanes) for x in index
        )
        return self.machine.cached((self, *static), bases, lambda: self._element(index))


class Elementwise(Formula):
    """A function of its operands' elements. An operand's axes of length 1 are repeated."""

    def __init__(
        self,
        shape: Shape,
        dtype: np.dtype,
        function: Callable[..., Value],
        operands: Sequence[Tensor],
    ) -> None:
        def element(index: Sequence[Position]) -> Value:
            return function(*(x.at(repeated(x.shape, index)) for x in operands))

        super().__init__(operands[0].machine, shape, dtype, element, operands, cost=1)
        for memory in self.reads:
            readers = (x for x in operands if memory in x.reads)
            self.reads[memory] = all(x.reads[memory] and x.shape == shape for x in readers)


class Stored(Tensor):
    """The whole of a memory."""

    def __init__(self, machine: Machine, shape: Shape, memory: Memory) -> None:
        super().__init__(machine, shape, memory.dtype)
        self.memory, self.reads = memory, {memory: True}

    def at(self, index: Sequence[Position]) -> Value:
        return self.machine.load(self.memory, flat_position(self.shape, index))

    def write_to(self, target: "Stored", starts: Sequence[Position]) -> None:
        if target.memory is not self.memory:
            super().write_to(target, starts)


class Registers(Tensor):
    """A small array, as the values of its tiles."""

    def __init__(self, machine: Machine, shape: Shape, dtype: np.dtype, tiles: Values) -> None:
        super().__init__(machine, shape, dtype)
        self._tiles, self._spilled = list(tiles), machine.spill_later(tiles)

    def tiles(self) -> list[Value]:
        return self._tiles

    def in_registers(self) -> "Registers":
        return self

    def at(self, index: Sequence[Position]) -> Value:
        machine, axis = self.machine, lane_axis(self.shape)
        if axis is None:
            return self._tiles[0]
        moving = {i: x for i, x in enumerate(index) if isinstance(x, Index) and not is_static(x)}
        if moving:
            if all(
                x.lanes == 1 and self.shape[i] <= machine.most_selects for i, x in moving.items()
            ):
                return self._selected(index, min(moving))
            return machine.load(self._spilled(), flat_position(self.shape, index))
        first, width = [x if isinstance(x, int) else x.offset for x in index], self.width
        tile, lane = divmod(first[axis], width)
        rows = (*self.shape[:axis], -(-self.shape[axis] // width))
        found = self._tiles[np.ravel_multi_index((*first[:axis], tile), rows)]
        if lanes_of(index) == 1:
            return machine.extract(found, lane)
        run = index[axis]
        if isinstance(run, Index) and (lane, run.step, (run.lanes,)) == (0, 1, found.shape):
            return found
        return machine.lane_by_lane(self.at, index)

    def _selected(self, index: Sequence[Position], axis: int) -> Value:
        machine, wanted = self.machine, self.machine.value_of(index[axis])
        found, *others = (
            self.at([*index[:axis], i, *index[axis + 1 :]]) for i in range(self.shape[axis])
        )
        for i, other in enumerate(others, 1):
            found = machine.select(machine.apply("eq", wanted, machine.value_of(i)), other, found)
        return found


class Patched(Tensor):
    """`base`, with `patch` laid over it at `starts`.

    This is a write that has not been made yet, so the old array can still be read without a copy.
    """

    def __init__(self, base: Tensor, patch: Tensor, starts: Sequence[Position]) -> None:
        super().__init__(base.machine, base.shape, base.dtype, [base, patch])
        self.reads, self.cost = base.reads | dict.fromkeys(patch.reads, False), self.cost + 1
        self.base, self.patch, self.starts = base, patch, starts

    def at(self, index: Sequence[Position]) -> Value:
        machine, inside, local = self.machine, [], []
        for i, start, length, whole in zip(
            index, self.starts, self.patch.shape, self.shape, strict=True
        ):
            offset = i - start
            if length == whole:
                local.append(offset)
            elif is_static(offset):
                positions = np.asarray(machine.value_of(offset))
                covered = (positions >= 0) & (positions < length)
                if not covered.any():
                    return self.base.at(index)
                if not covered.all():
                    return machine.lane_by_lane(self.at, index)
                local.append(offset)
            elif length == 1:
                inside.append(machine.apply("eq", machine.value_of(i), machine.value_of(start)))
                local.append(0)
            else:
                local.append(machine.clamped(machine.value_of(offset), length - 1))
                inside.append(machine.apply("eq", *map(machine.value_of, (offset, local[-1]))))
        if not inside:
            return self.patch.at(local)
        here = functools.reduce(functools.partial(machine.apply, "and"), inside)
        return machine.select(here, self.patch.at(local), self.base.at(index))

    def write_to(self, target: Stored, starts: Sequence[Position]) -> None:
        self.base.write_to(target, starts)
        self.patch.write_to(target, [i + x for i, x in zip(starts, self.starts, strict=True)])


class Blank(Formula):
    """An array that patches will cover."""

    def write_to(self, target: Stored, starts: Sequence[Position]) -> None:
        pass


def constant(machine: Machine, array: np.ndarray) -> Tensor:
    """Its elements are part of the code where the index is too, and otherwise come from memory."""

    def element(index: Sequence[Position]) -> Value:
        if all(map(is_static, index)):
            return array[tuple(np.asarray(machine.value_of(x)) for x in index)]
        if machine.most_selects >= array.size:
            return tensor.in_registers().at(index)
        return machine.load(machine.constant_memory(array), flat_position(array.shape, index))

    return (tensor := Formula(machine, array.shape, array.dtype, element))


def unpatched(tensor: Tensor) -> Tensor:
    return unpatched(tensor.base) if isinstance(tensor, Patched) else tensor


def repeated(shape: Shape, index: Sequence[Position]) -> list[Position]:
    return [i if length > 1 else 0 for length, i in zip(shape, index, strict=False)]
