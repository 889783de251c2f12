"""The machine that writes one item's program as the text of an LLVM function."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from jaxmarl_minimax.kernels.compiler.machine import (
    BOOL,
    Index,
    Machine,
    Memory,
    Position,
    Shape,
    Value,
    Values,
    is_constant,
    lanes_of,
)
from jaxmarl_minimax.kernels.compiler.scalar_functions import LIBRARY_FUNCTIONS
from jaxmarl_minimax.kernels.compiler.tiles import FEWEST_LANES, in_pairs
from jaxmarl_minimax.kernels.cpu.instructions import Instructions, Register, text_of, type_of, typed

_BYTE = np.dtype(np.uint8)  # how a boolean is stored
_CACHE_LINE = 64


class LLVMMachine(Machine):
    """The function takes a pointer for each `parameter`, then scratch, then each of `constants`."""

    platform = "cpu"
    index_dtype = np.dtype(np.int64)
    most_computed = np.inf
    most_lanes = 16
    most_registers = 128
    most_selects = 2
    most_unrolled = 24

    def __init__(self, whole_tables: bool) -> None:
        super().__init__()
        if whole_tables:  # where a loop along the states costs little, and is much less code
            self.longest_unrolled_row = 80
        self.scratch_bytes = 0
        self.constants: list[np.ndarray] = []
        self._constant_memories: dict[int, Memory] = {}
        self._parameters: list[str] = []
        self._stack: list[str] = []
        self._passages: list[list[str]] = [[]]  # lines can be added later to the end of any
        self._lines = self._passages[0]
        self._numbers = itertools.count()
        self._label = "entry"
        self._writes: Counter[Memory] = Counter()  # a load can be reused until its count changes
        self._loops = 0
        self._blends: set[str] = set()  # the registers that choose between vectors, lane by lane
        self._instructions = Instructions(self._emit)

    def parameter(self, _: int) -> str:
        """The handle of the function's next table."""
        self._parameters.append(name := f"%table{len(self._parameters)}")
        return name

    def function(self, name: str) -> str:
        constants = [str(memory.handle) for memory in self._constant_memories.values()]
        pointers = ", ".join(
            f"ptr noalias {x}" for x in [*self._parameters, "%scratch", *constants]
        )
        lines = [*self._stack, *itertools.chain.from_iterable(self._passages), "ret void", "}"]
        header = f"define internal void @{name}({pointers}) noinline nounwind {{\nentry:"
        return "\n".join([*self._instructions.declarations, header, *lines])

    def _apply(self, name: str, operands: Values, dtype: np.dtype) -> Value:
        lanes = max((x.shape[0] for x in operands if x.shape), default=1)
        if name in LIBRARY_FUNCTIONS and lanes > 1:
            columns = ([self.extract(x, lane) for x in operands] for lane in range(lanes))
            return self.pack([self.apply(name, *column, dtype=dtype) for column in columns])
        if name in LIBRARY_FUNCTIONS:
            dtype = operands[0].dtype
        selector = operands[:1] if name == "select_n" else []
        widened = [self.widen(x, lanes) for x in operands[len(selector) :]]
        return self._instructions.apply(name, [*selector, *widened], dtype)

    def pack(self, scalars: Values) -> Value:
        if len(scalars) == 1:
            return scalars[0]
        dtype = scalars[0].dtype
        vector: Value = np.array([x if is_constant(x) else 0 for x in scalars], dtype)
        for lane, x in enumerate(scalars):
            if not is_constant(x):
                vector = self._pure(
                    f"insertelement {typed(vector)}, {typed(x)}, i32 {lane}", dtype, vector.shape
                )
        return vector

    def extract(self, value: Value, lane: int) -> Value:
        if not value.shape:
            return value
        if is_constant(value):
            return np.asarray(value)[lane]
        return self._pure(f"extractelement {typed(value)}, i32 {lane}", value.dtype, ())

    def widen(self, value: Value, lanes: int) -> Value:
        if value.shape or lanes == 1:
            return value
        if is_constant(value):
            return np.full(lanes, value, value.dtype)
        dtype, shape = value.dtype, (lanes,)
        empty = f"{type_of(dtype, shape)} poison"
        first = self._pure(f"insertelement {empty}, {typed(value)}, i32 0", dtype, shape)
        return self._pure(
            f"shufflevector {typed(first)}, {empty}, <{lanes} x i32> zeroinitializer", dtype, shape
        )

    def across_lanes(self, name: str, value: Value) -> Value:
        if value.dtype.kind != "f":
            return self.cached(name, [value], lambda: self._instructions.across_lanes(name, value))
        if name not in ("max", "min"):
            return self._folded(name, value)
        any_nan = self.across_lanes("or", self.apply("ne", value, value))
        return self.select(
            any_nan, value.dtype.type(np.nan), self._folded(f"{name} of numbers", value)
        )

    def _folded(self, name: str, value: Value) -> Value:
        """In an order of our own, which unlike LLVM's is the same on every processor."""
        lanes = [self.extract(value, lane) for lane in range(value.shape[0])]
        if len(lanes) < 2 * FEWEST_LANES:
            return in_pairs(functools.partial(self.apply, name), lanes)
        half = 1 << (len(lanes).bit_length() - 2)
        folded = self._folded(
            name, self.apply(name, self.pack(lanes[:half]), self.pack(lanes[half : 2 * half]))
        )
        rest = lanes[2 * half :]
        return (
            self.apply(name, folded, self._folded(name, self.pack(rest)) if rest[1:] else rest[0])
            if rest
            else folded
        )

    def allocate(self, size: int, dtype: np.dtype) -> Memory:
        self._stack.append(
            f"{(name := self._name())} = getelementptr i8, ptr %scratch, i64 {self.scratch_bytes}"
        )
        self.scratch_bytes += -(-size * dtype.itemsize // _CACHE_LINE) * _CACHE_LINE
        return Memory(name, dtype, size, writable=True)

    def constant_memory(self, array: np.ndarray) -> Memory:
        if id(array) not in self._constant_memories:
            name = f"%constant{len(self.constants)}"
            self._constant_memories[id(array)] = Memory(
                name, array.dtype, array.size, writable=False
            )
            self.constants.append(array)
        return self._constant_memories[id(array)]

    def spill_later(self, tiles: Values) -> Callable[[], Memory]:
        here = self._end_passage()

        @functools.cache
        def spill() -> Memory:
            *starts, size = itertools.accumulate((max((1, *x.shape)) for x in tiles), initial=0)
            memory = Memory(self._name(), tiles[0].dtype, size, writable=False)
            space = f"i64 {size * memory.dtype.itemsize}, align {_CACHE_LINE}"
            self._stack.append(f"{memory.handle} = alloca i8, {space}")
            now, self._lines = self._lines, here
            for start, tile in zip(starts, tiles, strict=True):
                self._store(self._address(memory, start), tile)
            self._lines = now
            return memory

        return spill

    def load(self, memory: Memory, position: Position) -> Value:
        if not _is_contiguous(position):
            return self.lane_by_lane(lambda index: self.load(memory, index[0]), [position])
        lanes, dtype = lanes_of([position]), _stored(memory.dtype)
        shape, address = (lanes,) if lanes > 1 else (), self._address(memory, position)
        line = f"load {type_of(dtype, shape)}, {address}, align {dtype.itemsize}"
        version = (self._writes[memory], self._loops) if memory.writable else None
        loaded = self.cached((line, version), (), lambda: self._emit(line, dtype, shape))
        return self.convert(loaded, memory.dtype)

    def store(self, memory: Memory, position: Position, value: Value) -> None:
        self._writes[memory] += 1
        if _is_contiguous(position):
            self._store(self._address(memory, position), self.widen(value, lanes_of([position])))
            return
        for lane in range(lanes_of([position])):
            self.store(memory, self.lane(position, lane), self.extract(value, lane))

    def prefetch(self, memory: Memory, position: Position, length: int) -> None:
        self._instructions.declarations["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
        for offset in sorted({*range(0, length, _CACHE_LINE // memory.dtype.itemsize), length - 1}):
            address = self._address(memory, position + offset)
            self._lines.append(f"call void @llvm.prefetch.p0({address}, i32 0, i32 3, i32 1)")

    def switch(self, index: Value, branches: Sequence[Callable[[], Values]]) -> Values:
        *labels, after = (self._name()[1:] for _ in range(len(branches) + 1))
        cases = " ".join(
            f"{type_of(index.dtype)} {i}, label %{x}" for i, x in enumerate(labels[:-1])
        )
        self._lines.append(f"switch {typed(index)}, label %{labels[-1]} [{cases}]")
        arrivals = []
        for label, branch in zip(labels, branches, strict=True):
            self._begin(label)
            with self.scope():
                arrivals.append((branch(), self._label))
            self._lines.append(f"br label %{after}")
        self._begin(after)
        merged = [Register(self._name(), x.dtype, x.shape) for x in arrivals[0][0]]
        self._lines += _phis(merged, arrivals)
        return merged

    def loop(
        self, goes_on: Callable[[Values], Value], body: Callable[[Values], Values], start: Values
    ) -> Values:
        before, (head, inside, after) = self._label, (self._name()[1:] for _ in range(3))
        self._lines.append(f"br label %{head}")
        self._begin(head)
        self._loops += 1  # what the body will write is not yet known
        top, carried = (
            self._end_passage(),
            [Register(self._name(), x.dtype, x.shape) for x in start],
        )
        with self.scope():
            test = goes_on(carried)
            self._lines.append(f"br {typed(test)}, label %{inside}, label %{after}")
            self._begin(inside)
            results = body(carried)
        self._lines.append(f"br label %{head}")
        top += _phis(carried, [(start, before), (results, self._label)])
        self._begin(after)
        return carried

    def _address(self, memory: Memory, position: Position) -> str:
        """Of the first lane."""
        pointer, element = memory.handle, type_of(_stored(memory.dtype))
        parts = [position] if isinstance(position, int) else [position.base, position.offset]
        for part in parts:
            if part is not None and not (isinstance(part, int) and part == 0):
                step = part if isinstance(part, int) else text_of(part)
                pointer = text_of(
                    self._pure(f"getelementptr {element}, ptr {pointer}, i64 {step}", _BYTE, ())
                )
        return f"ptr {pointer}"

    def _store(self, address: str, value: Value) -> None:
        if value.dtype == BOOL:
            value = self._instructions.apply("convert_element_type", [value], _BYTE)
        # Otherwise LLVM may turn a blend into a masked store, which is slow on AMD's AVX2.
        store = "store volatile" if text_of(value) in self._blends else "store"
        self._lines.append(f"{store} {typed(value)}, {address}, align {value.dtype.itemsize}")

    def _emit(self, instruction: str, dtype: np.dtype, shape: Shape) -> Register:
        register = Register(self._name(), dtype, shape)
        self._lines.append(f"{register.name} = {instruction}")
        if instruction.startswith("select <"):
            self._blends.add(register.name)
        return register

    def _pure(self, instruction: str, dtype: np.dtype, shape: Shape) -> Value:
        return self.cached((instruction, dtype), (), lambda: self._emit(instruction, dtype, shape))

    def _name(self) -> str:
        return f"%v{next(self._numbers)}"

    def _begin(self, label: str) -> None:
        self._label = label
        self._lines.append(f"{label}:")

    def _end_passage(self) -> list[str]:
        ended, self._lines = self._lines, []
        self._passages.append(self._lines)
        return ended


def _phis(merged: Sequence[Register], arrivals: Sequence[tuple[Values, str]]) -> list[str]:
    def sources(i: int) -> str:
        return ", ".join(f"[{text_of(values[i])}, %{label}]" for values, label in arrivals)

    return [
        f"{x.name} = phi {type_of(x.dtype, x.shape)} {sources(i)}" for i, x in enumerate(merged)
    ]


def _is_contiguous(position: Position) -> bool:
    if not isinstance(position, Index) or position.lanes == 1:
        return True
    return position.step == 1 and (position.base is None or not position.base.shape)


def _stored(dtype: np.dtype) -> np.dtype:
    return _BYTE if dtype == BOOL else dtype
