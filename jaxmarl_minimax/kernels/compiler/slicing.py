"""Slicing before computing: `softmax(table)[state]` becomes `softmax(table[state])`."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np

from jaxmarl_minimax.kernels.batch import SMALL
from jaxmarl_minimax.kernels.compiler.program import Block, Op, Var
from jaxmarl_minimax.kernels.compiler.rules import COMBINERS, differ_by_unit_axes
from jaxmarl_minimax.kernels.compiler.scalar_functions import ELEMENTWISE

_ZERO = Var((), np.dtype(np.int32), np.zeros((), np.int32))


def sliced_early(block: Block) -> Block:
    """Where only small slices of a result are used, compute those and not the whole."""
    readers: dict[Var, list[Op]] = collections.defaultdict(list)
    replacements: dict[Op, Op | None] = {}
    slices: dict[tuple[object, ...], Op] = {}

    def slice_of(x: Var, axes: Sequence[int | None], like: Op) -> Var:
        """The part of `x` that the slice `like` needs. `axes` are the result's for each of x's."""
        whole, starts, part = like.inputs[0].shape, like.inputs[1:], like.outputs[0].shape
        cuts = [
            (starts[axis], part[axis])
            if axis is not None and part[axis] < whole[axis] == n
            else (_ZERO, n)
            for axis, n in zip(axes, x.shape, strict=True)
        ]
        if (shape := tuple(n for _, n in cuts)) == x.shape:
            return x
        if (key := (x, *cuts)) not in slices:
            slices[key] = Op("dynamic_slice", [x, *(i for i, _ in cuts)], [Var(shape, x.dtype)], {})
            readers[x].append(slices[key])
        return slices[key].outputs[0]

    for op in reversed(block.ops):
        result, axes = op.outputs[0], _axes(op)
        users = readers[result]
        only_sliced = all(x.name == "dynamic_slice" for x in users) and result not in block.outputs
        if axes and only_sliced and SMALL < result.size > 2 * sum(x.outputs[0].size for x in users):
            for user in users:
                inputs = [slice_of(*pair, user) for pair in zip(op.inputs, axes, strict=True)]
                replacements[user] = Op(op.name, inputs, user.outputs, op.params)
            replacements[op] = None
        else:
            for x in op.inputs:
                readers[x].append(op)

    pending = {op.outputs[0]: op for op in slices.values()}
    ops: list[Op] = []

    def add(op: Op) -> None:
        if replaced := replacements.get(op, op):
            for x in replaced.inputs:
                if x in pending:
                    add(pending.pop(x))
            ops.append(replaced)

    for op in block.ops:
        add(op)
    return Block(block.inputs, ops, block.outputs)


def _axes(op: Op) -> list[Sequence[int | None]] | None:
    """For each axis of each operand, the axis of the result that it runs along, if any."""
    if len(op.outputs) > 1 or not op.inputs:
        return None
    before, after = op.inputs[0].shape, op.outputs[0].shape
    if op.name in ELEMENTWISE or op.name == "map":
        return [range(len(x.shape)) for x in op.inputs]
    if op.name == "broadcast_in_dim":
        return [op.params["broadcast_dimensions"]]
    if op.name == "transpose":
        return [np.argsort(op.params["permutation"]).tolist()]
    if op.name in COMBINERS:
        kept: Iterator[int] = iter(range(len(after)))
        return [[None if axis in op.params["axes"] else next(kept) for axis in range(len(before))]]
    if op.name == "squeeze" or (
        op.name == "reshape"
        and differ_by_unit_axes(before, after)
        and op.params["dimensions"] is None
    ):
        kept = (axis for axis, n in enumerate(after) if n != 1)
        return [[None if n == 1 else next(kept) for n in before]]
    return None
