"""What the replay asks of the machine that it writes code for."""

import abc
import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Protocol

import numpy as np
from jax.typing import DTypeLike

Shape = tuple[int, ...]
BOOL = np.dtype(bool)
_TESTS = {"eq", "ge", "gt", "le", "lt", "ne"}


class UnsupportedError(Exception):
    """The program cannot run on this machine. The message names what is in the way."""


class Value(Protocol):
    """A scalar, or a vector of lanes. It is a NumPy array or scalar if it is a constant."""

    @property
    def dtype(self) -> np.dtype: ...
    @property
    def shape(self) -> Shape: ...


Values = Sequence[Value]


@dataclasses.dataclass(eq=False)
class Memory:
    """A flat array. Only the machine knows what `handle` is."""

    handle: object
    dtype: np.dtype
    size: int
    writable: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Index:
    """The positions `base + offset + step * lane`. `base` is known only at run time."""

    machine: "Machine"
    base: Value | None = None
    offset: int = 0
    step: int = 0
    lanes: int = 1

    def __add__(self, other: "Position") -> "Position":
        if isinstance(other, int):
            return Index(self.machine, self.base, self.offset + other, self.step, self.lanes)
        base = other.base if self.base is None else self.base
        if self.base is not None and other.base is not None:
            base = self.machine.apply("add", self.base, other.base)
        return self._new(base, self.offset + other.offset, self.step + other.step, other.lanes)

    __radd__ = __add__

    def __sub__(self, other: "Position") -> "Position":
        if isinstance(other, Index) and other.base is self.base:
            return self._new(None, self.offset - other.offset, self.step - other.step, other.lanes)
        return self + other * -1

    def __rsub__(self, other: int) -> "Position":
        return self * -1 + other

    def __mul__(self, factor: int) -> "Position":
        if factor in (0, 1):
            return self if factor else 0
        base = self.base
        if base is not None:
            base = self.machine.apply("mul", base, self.machine.index_dtype.type(factor))
        return Index(self.machine, base, self.offset * factor, self.step * factor, self.lanes)

    def _new(self, base: Value | None, offset: int, step: int, lanes: int) -> "Position":
        if base is None and not step:
            return offset
        return Index(self.machine, base, offset, step, max(self.lanes, lanes))


Position = int | Index


def lanes_of(index: Sequence[Position]) -> int:
    return max((x.lanes for x in index if isinstance(x, Index)), default=1)


def is_static(position: Position) -> bool:
    return isinstance(position, int) or position.base is None


def is_constant(value: Value) -> bool:
    return isinstance(value, np.ndarray | np.generic)


class Machine(abc.ABC):
    """Scalars stand in for vectors wherever the two meet.

    Attributes:
        platform: Which branch of `lax.platform_dependent` it takes.
        index_dtype: The integers that address memory.
        longest_unrolled_row: The most elements of a row of vectors that is visited without a loop.
        most_computed: The most elements that one operation may have to compute.
        most_lanes: The longest vector.
        most_registers: The most elements of an array that is kept out of memory.
        most_selects: The longest axis of such an array that is indexed by comparing positions.
        most_unrolled: The most tiles of an array that are visited without a loop.
    """

    platform: str
    index_dtype: np.dtype
    longest_unrolled_row: float = np.inf
    most_computed: float
    most_lanes: int
    most_registers: int
    most_selects: int
    most_unrolled: int

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Value, Values]] = {}

    def apply(self, name: str, *operands: Value, dtype: DTypeLike | None = None) -> Value:
        """An elementwise operation, by JAX's name. `dtype` is the target of a conversion."""
        result = BOOL if name in _TESTS else np.dtype(dtype or operands[-1].dtype)
        if name == "convert_element_type":
            (operand,) = operands
            if operand.dtype == result:
                return operand
            if is_constant(operand) and operand.dtype.kind != "f":
                return np.asarray(operand).astype(result)
        return self.cached((name, result), operands, lambda: self._apply(name, operands, result))

    def cached(self, name: Hashable, operands: Values, make: Callable[[], Value]) -> Value:
        """`make()`, or what it gave earlier on every path to this point."""
        key = name, *((x.dtype, x.tobytes()) if is_constant(x) else id(x) for x in operands)  # type: ignore[attr-defined]
        if (known := self._known.get(key)) is None:
            known = self._known[key] = make(), operands  # kept alive, so their ids stay theirs
        return known[0]

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Code that may not run, so what it computes is forgotten afterwards."""
        before = len(self._known)
        yield
        while len(self._known) > before:
            self._known.popitem()

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return self.apply("select_n", condition, if_false, if_true)

    def convert(self, value: Value, dtype: DTypeLike) -> Value:
        return self.apply("convert_element_type", value, dtype=dtype)

    def value_of(self, position: Position) -> Value:
        if isinstance(position, int):
            return self.index_dtype.type(position)
        steps = position.step * np.arange(position.lanes) if position.step else 0
        static = np.asarray(position.offset + steps, self.index_dtype)
        if position.base is None:
            return static
        return self.apply("add", position.base, static) if static.any() else position.base

    def clamped(self, value: Value, most: int) -> Position:
        """An integer as a position from 0 to `most`, which is how XLA treats a slice's start."""
        if most == 0 or (is_constant(value) and not value.shape):
            return most and min(max(int(np.asarray(value)), 0), most)
        if value.dtype.kind == "i":
            value = self.apply("max", value, value.dtype.type(0))
        if most < np.iinfo(value.dtype).max:
            value = self.apply("min", value, value.dtype.type(most))
        return Index(self, self.convert(value, self.index_dtype), lanes=max((1, *value.shape)))

    def lane(self, position: Position, lane: int) -> Position:
        if isinstance(position, int):
            return position
        offset = position.offset + position.step * lane
        if position.base is None:
            return offset
        return Index(self, self.extract(position.base, lane), offset)

    def lane_by_lane(
        self, at: Callable[[Sequence[Position]], Value], index: Sequence[Position]
    ) -> Value:
        """`at(index)`, where `at` can take only one lane."""
        return self.pack([at([self.lane(x, i) for x in index]) for i in range(lanes_of(index))])

    @abc.abstractmethod
    def _apply(self, name: str, operands: Values, dtype: np.dtype) -> Value: ...

    @abc.abstractmethod
    def pack(self, scalars: Values) -> Value:
        """A vector of these lanes; or the scalar, if there is one."""

    @abc.abstractmethod
    def extract(self, value: Value, lane: int) -> Value: ...

    @abc.abstractmethod
    def widen(self, value: Value, lanes: int) -> Value:
        """A scalar, repeated. A vector stays as it is."""

    @abc.abstractmethod
    def across_lanes(self, name: str, value: Value) -> Value:
        """The lanes, combined by the operation `name`."""

    @abc.abstractmethod
    def allocate(self, size: int, dtype: np.dtype) -> Memory: ...

    @abc.abstractmethod
    def constant_memory(self, array: np.ndarray) -> Memory: ...

    @abc.abstractmethod
    def spill_later(self, tiles: Values) -> Callable[[], Memory]:
        """A function that gives the tiles as memory. They are stored here, if it is ever called."""

    @abc.abstractmethod
    def load(self, memory: Memory, position: Position) -> Value: ...

    @abc.abstractmethod
    def store(self, memory: Memory, position: Position, value: Value) -> None: ...

    @abc.abstractmethod
    def prefetch(self, memory: Memory, position: Position, length: int) -> None: ...

    @abc.abstractmethod
    def switch(self, index: Value, branches: Sequence[Callable[[], Values]]) -> Values: ...

    @abc.abstractmethod
    def loop(
        self, goes_on: Callable[[Values], Value], body: Callable[[Values], Values], start: Values
    ) -> Values: ...

    def repeat(self, count: int, body: Callable[[Index, Values], Values], start: Values) -> Values:
        """A loop over an array's elements."""
        number = self.index_dtype.type

        def step(loop: Values) -> Values:
            return [self.apply("add", loop[0], number(1)), *body(Index(self, loop[0]), loop[1:])]

        return self.loop(
            lambda loop: self.apply("lt", loop[0], number(count)), step, [number(0), *start]
        )[1:]
