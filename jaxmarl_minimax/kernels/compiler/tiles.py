"""Visiting an array a tile at a time. A tile is a vector along the last axis longer than 1."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from jaxmarl_minimax.kernels.compiler.machine import Index, Machine, Position, Shape, Value, Values

Element = Callable[[Sequence[Position]], Value]

FEWEST_LANES = 4  # shorter rows are faster as scalars
_MOST_UNROLLED_IN_A_LOOP = 5  # tiles


def lane_axis(shape: Shape) -> int | None:
    return max((axis for axis, length in enumerate(shape) if length > 1), default=None)


def tile_width(machine: Machine, shape: Shape) -> int:
    axis = lane_axis(shape)
    return 1 if axis is None or shape[axis] < FEWEST_LANES else min(shape[axis], machine.most_lanes)


def fits_registers(machine: Machine, shape: Shape) -> bool:
    steps = _steps(shape, tile_width(machine, shape))
    return math.prod(shape) <= machine.most_registers and _unrolls(machine, steps, None)


def tiles_of(machine: Machine, shape: Shape, width: int) -> list[tuple[Position, ...]]:
    """Every tile's index, in the order of memory."""
    axes = [_starts(machine, length, step) for length, step in _steps(shape, width)]
    return list(itertools.product(*axes))


def for_each_tile(
    machine: Machine,
    shape: Shape,
    width: int,
    body: Callable[[Sequence[Position], Values], Values],
    carry: Values = (),
) -> Values:
    """Fold `body` over the tiles, in loops where there are many."""
    steps = _steps(shape, width)

    def visit(index: tuple[Position, ...], carry: Values) -> Values:
        if len(index) == len(shape):
            return body(index, carry)
        length, step = steps[len(index)]
        done = 0
        if not _unrolls(machine, steps, len(index)):
            lanes = _run(machine, 0, step)
            carry = machine.repeat(
                length // step, lambda i, carry: visit((*index, i * step + lanes), carry), carry
            )
            done = length - length % step
        for position in _starts(machine, length, step, done):
            carry = visit((*index, position), carry)
        return carry

    return visit((), carry)


def reduce_tiles(
    machine: Machine, name: str, shape: Shape, width: int, element: Element, identity: Value
) -> dict[int, Value]:
    """The tiles of each width, combined lane by lane. Those of width 1 are shaped as `identity`."""
    combine, steps = functools.partial(machine.apply, name), _steps(shape, width)
    last = shape[lane_axis(shape) or 0] % width if width > 1 else 0
    widths = [width, last] if last else [width]

    def width_of(index: Sequence[Position]) -> int:
        return max((x.lanes for x in index if isinstance(x, Index)), default=1)

    def tile(index: Sequence[Position]) -> Value:
        return machine.widen(element(index), width_of(index))

    if _unrolls(machine, steps, None):
        indices = tiles_of(machine, shape, width)
        return {
            w: in_pairs(combine, [tile(x) for x in indices if width_of(x) == w]) for w in widths
        }

    def add(index: Sequence[Position], totals: Values) -> Values:
        pairs = zip(widths, totals, strict=True)
        return [
            combine(total, tile(index)) if w == width_of(index) else total for w, total in pairs
        ]

    totals = for_each_tile(machine, shape, width, add, [machine.widen(identity, w) for w in widths])
    return dict(zip(widths, totals, strict=True))


def in_pairs(combine: Callable[[Value, Value], Value], values: Values) -> Value:
    """A balanced tree of `combine`, whose branches a processor works on at once."""
    if len(values) == 1:
        return values[0]
    half = (len(values) + 1) // 2
    return combine(in_pairs(combine, values[:half]), in_pairs(combine, values[half:]))


def flat_position(shape: Shape, index: Sequence[Position]) -> Position:
    strides = np.cumprod([1, *shape[:0:-1]])[::-1].tolist()
    return sum((position * stride for position, stride in zip(index, strides, strict=False)), 0)


def _steps(shape: Shape, width: int) -> list[tuple[int, int]]:
    """Each axis's length, and how much of it a tile covers."""
    wide = lane_axis(shape)
    return [(length, width if axis == wide else 1) for axis, length in enumerate(shape)]


def _starts(machine: Machine, length: int, step: int, first: int = 0) -> list[Position]:
    return [_run(machine, start, min(step, length - start)) for start in range(first, length, step)]


def _run(machine: Machine, start: int, lanes: int) -> Position:
    return Index(machine, None, start, 1, lanes) if lanes > 1 else start


def _unrolls(machine: Machine, steps: Sequence[tuple[int, int]], axis: int | None) -> bool:
    tiles = [-(-length // step) for length, step in steps]
    long_row = any(step > 1 and length > machine.longest_unrolled_row for length, step in steps)
    if math.prod(tiles) <= machine.most_unrolled and not long_row:
        return True
    return axis is not None and (
        tiles[axis] == 1 or math.prod(tiles[axis:]) <= _MOST_UNROLLED_IN_A_LOOP
    )
