"""Replay a program on scalars alone, which is the form that one GPU thread can run.

Small arrays become registers. Large ones stay in memory, and may only be indexed. A program that
does not fit this form raises `NotImplementedError`.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr

from jaxmarl_minimax.kernels import scalar_rules
from jaxmarl_minimax.kernels.programs import replay
from jaxmarl_minimax.kernels.scalar_rules import Scalars, clamp, constant, elementwise, scalars

MOST_REGISTERS = 170  # the tableau of a 12x12 game; past that, compiling takes too long


@dataclasses.dataclass
class Table:
    """An array in memory, read and written by flat index.

    Writing is in place, so it hands back a new `Table` and the old one may not be used again.
    """

    shape: tuple[int, ...]
    load: Callable[[Any], Any]
    store: Callable[[Any, Any], None] | None
    spent: bool = False

    def read(self, starts: Sequence[Scalars], sizes: Sequence[int]) -> Scalars:
        return scalars(map(self.load, self._addresses(starts, sizes)), sizes)

    def write(self, update: Scalars, starts: Sequence[Scalars]) -> "Table":
        if self.store is None:
            raise NotImplementedError("this table is read-only")
        for address, item in zip(self._addresses(starts, update.shape), update.flat, strict=True):
            self.store(address, item)
        return self.renewed()

    def renewed(self) -> "Table":
        successor = dataclasses.replace(self)
        self.spent = True
        return successor

    def _addresses(self, starts: Sequence[Scalars], sizes: Sequence[int]) -> list[Any]:
        if self.spent:
            raise NotImplementedError("a table is used after it was overwritten")
        _check_fits(sizes)
        corner = np.int32(0)
        for axis, start in enumerate(starts):
            length = self.shape[axis]
            corner = corner * np.int32(length) + clamp(start.item(), length - sizes[axis])
        offsets = np.ravel_multi_index(tuple(np.indices(sizes)), self.shape)
        return [corner + np.int32(offset) for offset in offsets.flat]


Value = Scalars | Table


def evaluate(program: ClosedJaxpr, *args: Value) -> list[Value]:
    return replay(program, args, _apply, constant)


def in_registers(value: Value) -> Scalars:
    return value.read((), value.shape) if isinstance(value, Table) else value


def _apply(equation: Any, operands: list[Any]) -> Any:
    name, params = equation.primitive.name, equation.params
    if name in _CONTROL:
        return _CONTROL[name](*operands, **params)
    if name == "dynamic_slice" and isinstance(operands[0], Table):
        return operands[0].read(operands[1:], params["slice_sizes"])
    if name == "dynamic_update_slice" and isinstance(operands[0], Table):
        return operands[0].write(in_registers(operands[1]), operands[2:])
    for result in equation.outvars:
        _check_fits(result.aval.shape)
    operands = [in_registers(operand) for operand in operands]
    if name in scalar_rules.ELEMENTWISE:
        return elementwise(functools.partial(equation.primitive.bind, **params), *operands)
    if name in scalar_rules.RULES:
        return scalar_rules.RULES[name](*operands, **params)
    raise NotImplementedError(f"{name} has no scalar form")


def _check_fits(shape: Sequence[int]) -> None:
    if not 0 < math.prod(shape) <= MOST_REGISTERS:
        raise NotImplementedError(f"an array of shape {shape} does not fit in registers")


def _cond(index: Scalars, *operands: Value, branches: Sequence[ClosedJaxpr], **params: Any) -> Any:
    if platforms := params.get("branches_platforms"):
        chosen = next(i for i, names in enumerate(platforms) if names is None or "cuda" in names)
        return evaluate(branches[chosen], *operands)

    # A write on one side only would leave no single table to carry on with.
    shared = [dataclasses.replace(x, store=None) if isinstance(x, Table) else x for x in operands]

    def take(branch: ClosedJaxpr) -> list[list[Any]]:
        return [list(in_registers(result).flat) for result in evaluate(branch, *shared)]

    results = lax.switch(index.item(), [functools.partial(take, branch) for branch in branches])
    return [scalars(x, aval.shape) for x, aval in zip(results, branches[0].out_avals, strict=True)]


def _while(
    *operands: Value, cond_jaxpr: ClosedJaxpr, body_jaxpr: ClosedJaxpr, **counts: int
) -> list[Value]:
    split, end = counts["cond_nconsts"], counts["cond_nconsts"] + counts["body_nconsts"]
    # Tables stay where they are, so only registers are carried round the loop.
    start = [x.renewed() if isinstance(x, Table) else x for x in operands[end:]]

    def pack(values: Sequence[Value]) -> list[list[Any]]:
        registers = []
        for first, value in zip(start, values, strict=True):
            if not isinstance(first, Table):
                registers.append(list(in_registers(value).flat))
            elif not isinstance(value, Table) or value.load is not first.load or value.spent:
                raise NotImplementedError("a loop must hand each table back in its place")
        return registers

    def unpack(registers: list[list[Any]]) -> list[Value]:
        remaining = iter(registers)
        return [
            dataclasses.replace(x) if isinstance(x, Table) else scalars(next(remaining), x.shape)
            for x in start
        ]

    def goes_on(registers: list[list[Any]]) -> Any:
        return in_registers(evaluate(cond_jaxpr, *operands[:split], *unpack(registers))[0]).item()

    def body(registers: list[list[Any]]) -> list[list[Any]]:
        return pack(evaluate(body_jaxpr, *operands[split:end], *unpack(registers)))

    return unpack(lax.while_loop(goes_on, body, pack(start)))


_CONTROL: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "jit": lambda *operands, jaxpr, **_: evaluate(jaxpr, *operands),
    "platform_index": lambda **_: constant(0, np.int32),  # `_cond` does not look at it
    "while": _while,
}
