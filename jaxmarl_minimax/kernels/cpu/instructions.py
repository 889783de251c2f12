"""Elementwise operations as LLVM instructions, with XLA's result wherever LLVM has none.

No instruction is fused or reordered, so a value has the same bits however often it is computed.
"""

import dataclasses
import functools
import struct
import sys
from collections.abc import Callable

import numpy as np

from jaxmarl_minimax.kernels.compiler.machine import BOOL, Shape, Value, Values
from jaxmarl_minimax.kernels.compiler.scalar_functions import LIBRARY_FUNCTIONS

# By the dtype's kind: float, signed, unsigned and boolean.
_ARITHMETIC = {
    "add": ("fadd", "add", "add", "or"),
    "and": ("", "and", "and", "and"),
    "mul": ("fmul", "mul", "mul", "and"),
    "or": ("", "or", "or", "or"),
    "sub": ("fsub", "sub", "sub", "xor"),
    "xor": ("", "xor", "xor", "xor"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne", "icmp ne"),
    **{
        x: (f"fcmp o{x}", f"icmp s{x}", f"icmp u{x}", f"icmp u{x}")
        for x in ("ge", "gt", "le", "lt")
    },
}
_SHIFTS = {"shift_left": "shl", "shift_right_logical": "lshr", "shift_right_arithmetic": "ashr"}
_INTRINSICS = {"floor": "floor", "population_count": "ctpop", "sqrt": "sqrt"}


@dataclasses.dataclass(frozen=True, eq=False)
class Register:
    name: str
    dtype: np.dtype
    shape: Shape


@functools.cache
def type_of(dtype: np.dtype, shape: Shape = ()) -> str:
    bits = 1 if dtype == BOOL else 8 * dtype.itemsize
    scalar = {32: "float", 64: "double"}[bits] if dtype.kind == "f" else f"i{bits}"
    return f"<{shape[0]} x {scalar}>" if shape else scalar


def text_of(value: Value) -> str:
    if isinstance(value, Register):
        return value.name
    return _literal(np.asarray(value).tobytes(), value.dtype, value.shape)


@functools.lru_cache(4096)
def _literal(data: bytes, dtype: np.dtype, shape: Shape) -> str:
    if shape:
        return f"<{', '.join(map(typed, np.frombuffer(data, dtype)))}>"
    if dtype.kind == "f":
        return f"0x{struct.pack('>d', np.frombuffer(data, dtype).item()).hex()}"
    return str(int.from_bytes(data, sys.byteorder, signed=True))


def typed(value: Value) -> str:
    return f"{type_of(value.dtype, value.shape)} {text_of(value)}"


class Instructions:
    """`emit(instruction, dtype, shape)` adds one line to the program, and names its result."""

    def __init__(self, emit: Callable[[str, np.dtype, Shape], Register]) -> None:
        self._emit = emit
        self.declarations: dict[str, None] = {}

    def apply(self, name: str, operands: Values, dtype: np.dtype) -> Value:
        """The operands have one shape, except that a `select_n` may choose by a scalar."""
        x, kind = operands[0], operands[0].dtype.kind
        if name in _ARITHMETIC:
            return self._binary(_ARITHMETIC[name]["fiub".index(kind)], *operands)
        if name in _SHIFTS:
            return self._shift(_SHIFTS[name], *operands)
        if name in _INTRINSICS:
            return self.intrinsic(_INTRINSICS[name], x)
        if name in LIBRARY_FUNCTIONS:
            values = [self._convert(y, x.dtype) for y in operands]
            return self.call(name + "f" * (x.dtype.itemsize == 4), x.dtype, (), values)
        match name:
            case "abs" if kind == "f":
                return self.intrinsic("fabs", x)
            case "abs":
                return self.intrinsic("abs", x, np.False_) if kind == "i" else x
            case "bitcast_convert_type":
                return self._cast("bitcast", x, dtype)
            case "clz":
                return self.intrinsic("ctlz", x, np.False_)
            case "convert_element_type":
                return self._convert(x, dtype)
            case "div" | "rem":
                return self._divide(name, *operands)
            case "max" | "min":
                return self._extreme(name, *operands)
            case "max of numbers" | "min of numbers":  # one instruction, which ignores NaN
                return self._select(
                    self._binary("fcmp ogt" if "max" in name else "fcmp olt", *operands), *operands
                )
            case "neg" if kind == "f":
                return self._emit(f"fneg {typed(x)}", dtype, x.shape)
            case "neg":
                return self._binary("sub", _like(x, 0), x)
            case "not":
                return self._binary("xor", x, ~_like(x, 0))
            case "select_n":
                return self._choose(*operands)
        raise NotImplementedError(name)

    def across_lanes(self, name: str, x: Value) -> Value:
        """For integers and booleans, where the order does not matter."""
        kind = x.dtype.kind
        name = (
            ("s" if kind == "i" else "u") + name
            if name in ("max", "min")
            else _ARITHMETIC[name]["fiub".index(kind)]
        )
        return self.call(f"llvm.vector.reduce.{name}.{_suffix(x)}", x.dtype, (), [x])

    def intrinsic(self, name: str, x: Value, *others: Value) -> Value:
        return self.call(f"llvm.{name}.{_suffix(x)}", x.dtype, x.shape, [x, *others])

    def call(
        self, name: str, dtype: np.dtype, shape: Shape, args: Values, flags: str = ""
    ) -> Value:
        result, types = type_of(dtype, shape), ", ".join(type_of(x.dtype, x.shape) for x in args)
        self.declarations[f"declare {result} @{name}({types}) nounwind willreturn memory(none)"] = (
            None
        )
        return self._emit(
            f"call {flags} {result} @{name}({', '.join(map(typed, args))})", dtype, shape
        )

    def _binary(self, opcode: str, x: Value, y: Value) -> Value:
        return self._emit(
            f"{opcode} {typed(x)}, {text_of(y)}", BOOL if "cmp" in opcode else x.dtype, x.shape
        )

    def _cast(self, opcode: str, x: Value, dtype: np.dtype) -> Value:
        return self._emit(f"{opcode} {typed(x)} to {type_of(dtype, x.shape)}", dtype, x.shape)

    def _select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        # Unmarked, a select may be compiled to a branch, which random play would mispredict.
        line = (
            f"select {typed(condition)}, {typed(if_true)}, {typed(if_false)}, !unpredictable !{{}}"
        )
        return self._emit(line, if_true.dtype, if_true.shape)

    def _choose(self, which: Value, found: Value, *others: Value) -> Value:
        for i, case in enumerate(others, 1):
            reached = (
                which if which.dtype == BOOL else self.apply("ge", [which, _like(which, i)], BOOL)
            )
            found = self._select(reached, case, found)
        return found

    def _extreme(self, name: str, x: Value, y: Value) -> Value:
        if x.dtype.kind != "f":
            return self.intrinsic(("s" if x.dtype.kind == "i" else "u") + name, x, y)
        return self.call(f"llvm.{name}imum.{_suffix(x)}", x.dtype, x.shape, [x, y], "nsz")

    def _divide(self, name: str, x: Value, y: Value) -> Value:
        """Integers give all ones and `x` on division by 0, and wrap round where they overflow."""
        if x.dtype.kind == "f":
            return self._binary(f"f{name}", x, y)
        by_zero = unsafe = self._binary("icmp eq", y, _like(y, 0))
        if x.dtype.kind == "i":
            least = self._binary("icmp eq", x, _like(x, np.iinfo(x.dtype).min))
            overflows = self._binary("and", least, self._binary("icmp eq", y, _like(y, -1)))
            unsafe = self._binary("or", by_zero, overflows)
        opcode = ("s" if x.dtype.kind == "i" else "u") + name
        found = self._binary(opcode, x, self._select(unsafe, _like(y, 1), y))
        return self._select(by_zero, ~_like(x, 0) if name == "div" else x, found)

    def _shift(self, opcode: str, x: Value, by: Value) -> Value:
        most = _like(by, 8 * x.dtype.itemsize - 1)
        if opcode == "ashr":
            return self._binary(opcode, x, self.intrinsic("umin", by, most))
        return self._select(
            self._binary("icmp ugt", by, most), _like(x, 0), self._binary(opcode, x, by)
        )

    def _convert(self, x: Value, dtype: np.dtype) -> Value:
        kind, growth = x.dtype.kind, np.sign(dtype.itemsize - x.dtype.itemsize)
        if dtype == BOOL:
            return self.apply("ne", [x, _like(x, 0)], BOOL)
        if kind == "f" and dtype.kind == "f":
            return self._cast(("bitcast", "fpext", "fptrunc")[growth], x, dtype)
        if dtype.kind == "f":
            return self._cast("sitofp" if kind == "i" else "uitofp", x, dtype)
        if kind != "f":
            widens = "sext" if kind == "i" else "zext"
            return self._cast(
                "zext" if kind == "b" else ("bitcast", widens, "trunc")[growth], x, dtype
            )
        # XLA saturates, and takes NaN to 0.
        limits = np.iinfo(dtype)
        found = self._cast("fptosi" if dtype.kind == "i" else "fptoui", x, dtype)
        for test, bound, result in (
            ("fcmp ole", limits.min, limits.min),
            ("fcmp oge", limits.max, limits.max),
            ("fcmp uno", 0, 0),
        ):
            found = self._select(
                self._binary(test, x, _like(x, bound)), _like(found, result), found
            )
        return found


def _like(x: Value, number: int) -> np.ndarray:
    return np.full(x.shape, number, x.dtype)


def _suffix(x: Value) -> str:
    scalar = f"f{8 * x.dtype.itemsize}" if x.dtype.kind == "f" else type_of(x.dtype)
    return f"v{x.shape[0]}{scalar}" if x.shape else scalar
