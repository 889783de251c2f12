"""Array operations, spelt out element by element on NumPy arrays of traced scalars."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

Scalars = np.ndarray  # of dtype object; each element is a traced scalar or a NumPy constant


def scalars(items: Iterable[Any], shape: Sequence[int] = ()) -> Scalars:
    return np.fromiter(items, object).reshape(shape)


def constant(value: Any, dtype: Any) -> Scalars:
    array = np.asarray(value, dtype)
    return scalars(array.flat, array.shape)


def elementwise(function: Callable[..., Any], *operands: Scalars) -> Scalars:
    broadcast = np.broadcast_arrays(*operands)
    calls = [tuple(items) for items in zip(*(x.flat for x in broadcast), strict=True)]
    # Broadcasting repeats scalars, and each distinct call is traced only once.
    distinct = {tuple(map(id, call)): call for call in calls}
    results = {ids: function(*call) for ids, call in distinct.items()}
    return scalars((results[tuple(map(id, call))] for call in calls), broadcast[0].shape)


def clamp(index: Any, most: int) -> Any:
    """XLA moves a slice that would run off an array back inside it."""
    if isinstance(index, np.generic) or most == 0:
        return np.int32(min(max(index, 0), most) if most else 0)
    if index.dtype == np.uint32:
        return jnp.int32(lax.min(index, np.uint32(most)))
    return lax.min(lax.max(jnp.int32(index), np.int32(0)), np.int32(most))


def _select(condition: Any, if_true: Scalars, if_false: Scalars) -> Scalars:
    return elementwise(functools.partial(lax.select, condition), if_true, if_false)


def _dynamic_slice(x: Scalars, *starts: Scalars, slice_sizes: Sequence[int]) -> Scalars:
    for axis, (start, size) in enumerate(zip(starts, slice_sizes, strict=True)):
        index = clamp(start.item(), x.shape[axis] - size)
        windows = [x.take(range(i, i + size), axis) for i in range(x.shape[axis] - size + 1)]
        if isinstance(index, np.integer):
            x = windows[int(index)]
            continue
        x = windows[0]
        for i in range(1, len(windows)):
            x = _select(index == i, windows[i], x)
    return x


def _dynamic_update_slice(x: Scalars, update: Scalars, *starts: Scalars) -> Scalars:
    room = np.subtract(x.shape, update.shape)
    matches = [
        [lax.eq(index, np.int32(i)) for i in range(most + 1)]
        for start, most in zip(starts, room, strict=True)
        for index in [clamp(start.item(), most)]
    ]
    x = x.copy()
    for corner in np.ndindex(*(room + 1)):
        here = functools.reduce(lax.bitwise_and, map(list.__getitem__, matches, corner))
        window = tuple(map(slice, corner, np.add(corner, update.shape)))
        x[window] = _select(here, update, x[window])
    return x


def _reduce(combine: Callable[..., Any], x: Scalars, *, axes: Sequence[int], **_: Any) -> Scalars:
    kept = [length for axis, length in enumerate(x.shape) if axis not in axes]
    terms = np.moveaxis(x, axes, range(len(axes))).reshape(-1, *kept)
    layers = [terms[i, ...] for i in range(len(terms))]
    return functools.reduce(functools.partial(elementwise, combine), layers)


def _cumsum(x: Scalars, *, axis: int, reverse: bool) -> Scalars:
    sums = x.copy()
    layers = np.moveaxis(sums, axis, 0)[:: -1 if reverse else 1]
    for i in range(1, len(layers)):
        layers[i : i + 1] = elementwise(lax.add, layers[i - 1 : i], layers[i : i + 1])
    return sums


def _broadcast(
    x: Scalars, *, shape: Sequence[int], broadcast_dimensions: Sequence[int], **_: Any
) -> Scalars:
    new_axes = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(x, new_axes), shape)


def _slice(x: Scalars, *, start_indices: Any, limit_indices: Any, strides: Any) -> Scalars:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _pad(x: Scalars, fill: Scalars, *, padding_config: Sequence[tuple[int, int, int]]) -> Scalars:
    if any(low < 0 or high < 0 or between for low, high, between in padding_config):
        raise NotImplementedError("padding must only add to the ends")
    sources = np.arange(x.size).reshape(x.shape)
    sources = np.pad(sources, [widths[:2] for widths in padding_config], constant_values=x.size)
    return np.append(x, fill)[sources]


def _iota(*, dtype: Any, shape: Sequence[int], dimension: int, **_: Any) -> Scalars:
    return constant(np.indices(shape)[dimension], dtype)


def _convert(x: Scalars, *, new_dtype: Any, **_: Any) -> Scalars:
    def convert(item: Any) -> Any:
        if isinstance(item, np.generic):
            return item.astype(new_dtype)
        return lax.convert_element_type(item, new_dtype)

    return elementwise(convert, x)


ELEMENTWISE = {
    "abs", "add", "and", "bitcast_convert_type", "div", "eq", "exp", "ge", "gt", "integer_pow",
    "le", "log", "lt", "max", "min", "mul", "ne", "neg", "not", "or", "rem", "select_n",
    "shift_left", "shift_right_arithmetic", "shift_right_logical", "sqrt", "square", "sub", "xor",
}  # fmt: skip

RULES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "convert_element_type": _convert,
    "cumsum": _cumsum,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "iota": _iota,
    "is_finite": lambda x: elementwise(lambda item: lax.abs(item) < np.inf, x),
    "optimization_barrier": lambda *xs: xs,
    "pad": _pad,
    "reduce_and": functools.partial(_reduce, lax.bitwise_and),
    "reduce_max": functools.partial(_reduce, lax.max),
    "reduce_min": functools.partial(_reduce, lax.min),
    "reduce_or": functools.partial(_reduce, lax.bitwise_or),
    "reduce_sum": functools.partial(_reduce, lax.add),
    "reshape": lambda x, *, new_sizes, dimensions, **_: (
        x if dimensions is None else x.transpose(dimensions)
    ).reshape(new_sizes),
    "slice": _slice,
    "squeeze": lambda x, *, dimensions: x.squeeze(dimensions),
    "stack": lambda *xs, axis: np.stack(xs, axis),
    "transpose": lambda x, *, permutation: x.transpose(permutation),
}

PRIMITIVES = (
    ELEMENTWISE | RULES.keys() | {"cond", "jit", "platform_index", "while", "xla_metadata_call"}
)
