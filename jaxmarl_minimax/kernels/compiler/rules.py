"""Each array operation, as a formula for its elements. Nothing here chooses what is stored."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from jax import lax

from jaxmarl_minimax.kernels.compiler.machine import (
    Machine,
    Position,
    Shape,
    Value,
    is_constant,
    lanes_of,
)
from jaxmarl_minimax.kernels.compiler.program import Block, Op
from jaxmarl_minimax.kernels.compiler.scalar_functions import ELEMENTWISE
from jaxmarl_minimax.kernels.compiler.tensors import (
    Blank,
    Elementwise,
    Formula,
    Patched,
    Registers,
    Stored,
    Tensor,
    repeated,
    unpatched,
)
from jaxmarl_minimax.kernels.compiler.tiles import (
    in_pairs,
    lane_axis,
    reduce_tiles,
    tile_width,
)

Rule = Callable[..., Tensor | list[Tensor]]  # of the machine, the operation and its operands

_LONG_FUNCTION = 20  # operations
_REDUCTION_COST = 7  # about how many more times the operand's code is written

COMBINERS = {
    "reduce_and": "and",
    "reduce_max": "max",
    "reduce_min": "min",
    "reduce_or": "or",
    "reduce_prod": "mul",
    "reduce_sum": "add",
    "reduce_xor": "xor",
}


def _elementwise(machine: Machine, op: Op, *operands: Tensor) -> list[Tensor]:
    def result(output: int, *values: Value) -> Value:
        return _on_values(machine, op, list(values))[output]

    return [
        Elementwise(x.shape, x.dtype, functools.partial(result, i), operands)
        for i, x in enumerate(op.outputs)
    ]


def _map(machine: Machine, op: Op, *operands: Tensor) -> list[Tensor]:
    """A long function, such as `exp`, is worth gathering a few scalars into a vector for."""
    shape, is_long = op.outputs[0].shape, len(op.params["body"].ops) >= _LONG_FUNCTION
    if not (is_long and tile_width(machine, shape) == 1 < op.outputs[0].size <= machine.most_lanes):
        return _elementwise(machine, op, *operands)
    indices = list(np.ndindex(shape))
    vectors = [machine.pack([x.at(repeated(x.shape, i)) for i in indices]) for x in operands]
    return [
        Registers(machine, shape, x.dtype, [machine.extract(x, i) for i in range(len(indices))])
        for x in _on_values(machine, op, vectors)
    ]


def _on_values(machine: Machine, op: Op, values: list[Value]) -> list[Value]:
    if op.name != "map":
        return [machine.apply(op.name, *values, dtype=op.outputs[0].dtype)]
    body: Block = op.params["body"]
    known = dict(zip(body.inputs, values, strict=True))
    for inner in body.ops:
        operands = [known[x] if x.constant is None else x.constant for x in inner.inputs]
        known.update(zip(inner.outputs, _on_values(machine, inner, operands), strict=True))
    return [known[x] if x.constant is None else x.constant for x in body.outputs]


def _select(machine: Machine, op: Op, which: Tensor, *cases: Tensor) -> list[Tensor]:
    """A choice between two sets of writes to one table is made of the writes alone."""
    choose, table = functools.partial(machine.apply, op.name), unpatched(cases[0])
    uniform = which.size == 1 and len(cases) == 2 and table.shape == op.outputs[0].shape
    if not uniform or table is not unpatched(cases[1]):
        return _elementwise(machine, op, which, *cases)

    def guarded(case: Tensor, onto: Tensor, order: int) -> Tensor:
        if not isinstance(case, Patched):
            return onto
        base = guarded(case.base, onto, order)
        either = [base.window(case.starts, case.patch.shape), case.patch][::order]
        patch = Elementwise(case.patch.shape, case.dtype, choose, [which, *either])
        return Patched(base, patch, case.starts)

    return [guarded(cases[1], guarded(cases[0], table, -1), 1)]


def _reduce(machine: Machine, op: Op, x: Tensor) -> Tensor:
    name, axes, result = COMBINERS[op.name], sorted(op.params["axes"]), op.outputs[0]
    inner, identity = tuple(x.shape[axis] for axis in axes), _identity(name, x.dtype)
    width = x.width if lane_axis(x.shape) in axes else 1
    if not x.size:
        return Formula.filled(machine, result.shape, identity)

    def element(index: Sequence[Position]) -> Value:
        if width > 1 and lanes_of(index) > 1:
            return machine.lane_by_lane(element, index)

        def term(within: Sequence[Position]) -> Value:
            kept, reduced = iter(index), iter(within)
            value = x.at([next(reduced if axis in axes else kept) for axis in range(len(x.shape))])
            return machine.widen(value, lanes_of(index))

        start = machine.widen(identity, lanes_of(index))
        totals = reduce_tiles(machine, name, inner, width, term, start)
        parts = [
            machine.across_lanes(name, total) if w > 1 else total for w, total in totals.items()
        ]
        return in_pairs(functools.partial(machine.apply, name), parts)

    cost = _REDUCTION_COST * (x.cost + 1)
    return Formula(machine, result.shape, x.dtype, element, [x], cost=cost, narrow=width > 1)


def _identity(name: str, dtype: np.dtype) -> Value:
    if name not in ("max", "min"):
        return ~dtype.type(0) if name == "and" else dtype.type(name == "mul")
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if name == "max" else np.iinfo(dtype).max)
    if dtype.kind == "b":
        return dtype.type(name == "min")
    return dtype.type(-np.inf if name == "max" else np.inf)


def _iota(machine: Machine, op: Op) -> Tensor:
    shape, dtype, axis = op.outputs[0].shape, op.outputs[0].dtype, op.params["dimension"]
    return Formula(
        machine, shape, dtype, lambda i: machine.convert(machine.value_of(i[axis]), dtype)
    )


def _broadcast_in_dim(machine: Machine, op: Op, x: Tensor) -> Tensor:
    axes = op.params["broadcast_dimensions"]
    return x.view(op.outputs[0].shape, lambda i: repeated(x.shape, [i[axis] for axis in axes]))


def transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    sources = np.argsort(order).tolist()
    return x.view(tuple(x.shape[axis] for axis in order), lambda i: [i[axis] for axis in sources])


def _reverse(machine: Machine, op: Op, x: Tensor) -> Tensor:
    axes = op.params["dimensions"]
    return x.view(
        x.shape, lambda index: [x.shape[k] - 1 - i if k in axes else i for k, i in enumerate(index)]
    )


def _slice(machine: Machine, op: Op, x: Tensor) -> Tensor:
    starts, strides = op.params["start_indices"], op.params["strides"] or [1] * len(x.shape)
    return x.view(
        op.outputs[0].shape,
        lambda index: [i * int(k) + int(j) for i, j, k in zip(index, starts, strides, strict=True)],
    )


def _split(machine: Machine, op: Op, x: Tensor) -> list[Tensor]:
    """`split`, and `unstack`, whose parts lack the axis."""
    axis, parts, start = op.params["axis"], [], 0
    for result in op.outputs:
        length = result.shape[axis] if op.name == "split" else 1
        shape = *x.shape[:axis], length, *x.shape[axis + 1 :]
        parts.append(with_unit_axes(x.window(_corner(x.shape, axis, start), shape), result.shape))
        start += length
    return parts


def _concatenate(machine: Machine, op: Op, *parts: Tensor) -> Tensor:
    """`concatenate`, and `stack`, whose parts lack the axis."""
    shape, axis = op.outputs[0].shape, op.params["axis" if op.name == "stack" else "dimension"]
    if op.name == "stack":
        parts = tuple(with_unit_axes(x, (*shape[:axis], 1, *shape[axis + 1 :])) for x in parts)
    joined: Tensor = Blank.filled(machine, shape, parts[0].dtype.type(0))
    starts = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    for part, start in zip(parts, starts, strict=False):
        joined = Patched(joined, part, _corner(shape, axis, start)) if part.size else joined
    return joined


def _pad(machine: Machine, op: Op, x: Tensor, fill: Tensor) -> Tensor:
    """Only the ends of the axes: the rest is expanded beforehand."""
    background = Formula.filled(machine, op.outputs[0].shape, fill.scalar())
    starts = [int(low) for low, _, _ in op.params["padding_config"]]
    return Patched(background, x, starts) if x.size else background


def _dynamic_slice(machine: Machine, op: Op, x: Tensor, *starts: Tensor) -> Tensor:
    return x.window(_clamped(x, starts, op.outputs[0].shape), op.outputs[0].shape)


def _dynamic_update_slice(
    machine: Machine, op: Op, x: Tensor, patch: Tensor, *starts: Tensor
) -> Tensor:
    if not patch.size:
        return x
    return patch if patch.shape == x.shape else Patched(x, patch, _clamped(x, starts, patch.shape))


def _gather(machine: Machine, op: Op, x: Tensor, indices: Tensor) -> Tensor:
    axes, sizes = op.params["dimension_numbers"], op.params["slice_sizes"]
    shape = op.outputs[0].shape
    dropped = {*axes.collapsed_slice_dims, *axes.operand_batching_dims}
    kept = [axis for axis in range(len(sizes)) if axis not in dropped]
    fills = op.params["mode"] == lax.GatherScatterMode.FILL_OR_DROP

    def element(index: Sequence[Position]) -> Value:
        batch = [i for axis, i in enumerate(index) if axis not in axes.offset_dims]
        source: list[Position] = [0] * len(sizes)
        for axis, offset in zip(kept, axes.offset_dims, strict=True):
            source[axis] = index[offset]
        for axis, of in zip(
            axes.operand_batching_dims, axes.start_indices_batching_dims, strict=True
        ):
            source[axis] = batch[of]
        inside = []
        for k, axis in enumerate(axes.start_index_map):
            wanted = indices.at([*batch, k])
            if wanted.shape and is_constant(wanted):  # then no element need go through memory
                return machine.lane_by_lane(element, index)
            start = machine.clamped(wanted, x.shape[axis] - sizes[axis])
            source[axis] += start
            if fills:
                inside.append(
                    machine.apply(
                        "eq", wanted, machine.convert(machine.value_of(start), wanted.dtype)
                    )
                )
        if not inside:
            return x.at(source)
        valid = in_pairs(functools.partial(machine.apply, "and"), inside)
        return machine.select(valid, x.at(source), x.dtype.type(op.params["fill_value"]))

    scattered = lane_axis(shape) not in axes.offset_dims
    return Formula(machine, shape, x.dtype, element, [x, indices], cost=1, narrow=scattered)


def _prefetch(machine: Machine, op: Op, index: Tensor, *tables: Tensor) -> Tensor:
    for table in tables:
        if isinstance(table, Stored):
            length = table.size // table.shape[0]
            row = machine.clamped(index.scalar(), table.shape[0] - 1)
            machine.prefetch(table.memory, row * length, length)
    return index


def differ_by_unit_axes(one: Shape, other: Shape) -> bool:
    return [n for n in one if n != 1] == [n for n in other if n != 1]


def with_unit_axes(x: Tensor, shape: Shape) -> Tensor:
    """`x` in a shape that differs from its own only by axes of length 1."""

    def source(index: Sequence[Position]) -> list[Position]:
        positions = (i for i, length in zip(index, shape, strict=True) if length != 1)
        return [0 if length == 1 else next(positions) for length in x.shape]

    return x if shape == x.shape else x.view(shape, source)


def _clamped(x: Tensor, starts: Sequence[Tensor], sizes: Shape) -> list[Position]:
    axes = zip(starts, x.shape, sizes, strict=True)
    return [x.machine.clamped(start.scalar(), length - size) for start, length, size in axes]


def _corner(shape: Shape, axis: int, start: int) -> list[Position]:
    return [start if i == axis else 0 for i in range(len(shape))]


_VIEW_RULES: dict[str, Rule] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "dynamic_slice": _dynamic_slice,
    "rev": _reverse,
    "slice": _slice,
    "split": _split,
    "squeeze": lambda _, op, x: with_unit_axes(x, op.outputs[0].shape),
    "transpose": lambda _, op, x: transposed(x, op.params["permutation"]),
    "unstack": _split,
}
# These only choose among their first operand's elements.
VIEWS = {*_VIEW_RULES, "reshape"}

# The replay itself does `cond`, `while` and `reshape`, which may need storage.
RULES: dict[str, Rule] = {
    **_VIEW_RULES,
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(COMBINERS, _reduce),
    "concatenate": _concatenate,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "iota": _iota,
    "map": _map,
    "pad": _pad,
    "prefetch": _prefetch,
    "select_n": _select,
    "stack": _concatenate,
}
