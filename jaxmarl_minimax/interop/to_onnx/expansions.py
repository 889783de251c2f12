"""The operations that ONNX lacks, written in JAX in terms of those that it has.

They have the form of the kernel compiler's expansions, and take over most of those.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Primitive
from jaxtyping import ArrayLike, Float, Int, PyTree, Shaped

from jaxmarl_minimax.kernels.batch import Batch, run_in_lockstep
from jaxmarl_minimax.kernels.compiler import expansions
from jaxmarl_minimax.kernels.compiler.expansions import Combine, Results
from jaxmarl_minimax.kernels.compiler.machine import Shape, UnsupportedError
from jaxmarl_minimax.kernels.compiler.scalar_functions import COMPOSITES

Expansion = Callable[..., Array | Sequence[Array]]

_REARRANGEMENTS = {"pad", "rev", "slice", "split", "stack", "tile", "unstack"}

_take_p = Primitive("take")
_take_p.def_impl(lambda table, places: np.asarray(table)[places])
_take_p.def_abstract_eval(lambda table, places: jax.core.ShapedArray(places.shape, table.dtype))


def expansion_of(primitive: Primitive) -> Expansion:
    if (name := primitive.name) in _REARRANGEMENTS:
        return functools.partial(_rearranged, primitive)
    if name in _ELEMENTWISE:
        return lambda _, *operands, **params: _ELEMENTWISE[name](*operands, **params)
    if name not in _EXPANSIONS or name.startswith("random_"):
        raise UnsupportedError(name)
    return _EXPANSIONS[name]


def _take(table: ArrayLike, places: Int[ArrayLike, "*shape"]) -> Shaped[Array, "*shape"]:
    """The flattened table's entries. All indexing comes down to this."""
    return _take_p.bind(jnp.ravel(table), jnp.asarray(places, np.int32))


def _places(shape: Shape) -> Int[np.ndarray, "..."]:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def _rearranged(primitive: Primitive, _: Results, *operands: Array, **params: object) -> PyTree:
    """An operation that only moves entries, run on their places, shows where each goes."""
    starts = np.cumsum([0, *(x.size for x in operands)]).tolist()
    places = [
        np.asarray(start + _places(x.shape)) for start, x in zip(starts, operands, strict=False)
    ]
    joined = jnp.concatenate([x.ravel() for x in operands])
    return jax.tree.map(functools.partial(_take, joined), primitive.bind(*places, **params))


def _clamped(start: Array, length: int, size: int) -> Int[Array, "..."]:
    """Where a window of that size starts, once XLA has moved it inside its axis."""
    return jnp.clip(start.astype(np.int64), 0, length - size)


def _offset(shape: Shape, index: Sequence[Array | int]) -> ArrayLike:
    return sum(i * math.prod(shape[axis + 1 :]) for axis, i in enumerate(index))


def _dynamic_slice(_: Results, table: Array, *starts: Array, slice_sizes: Shape) -> Array:
    corner = list(map(_clamped, starts, table.shape, slice_sizes))
    window = _places(table.shape)[tuple(map(slice, slice_sizes))]
    return _take(table, window + _offset(table.shape, corner))


def _dynamic_update_slice(_: Results, table: Array, update: Array, *starts: Array) -> Array:
    corner = map(_clamped, starts, table.shape, update.shape)
    index = [i - start for i, start in zip(np.indices(table.shape), corner, strict=True)]
    within = [(i >= 0) & (i < size) for i, size in zip(index, update.shape, strict=True)]
    inside = functools.reduce(jnp.logical_and, within, jnp.bool(True))
    return jnp.where(inside, _take(update, _offset(update.shape, index) * inside), table)


def _gather(
    results: Results,
    table: Array,
    indices: Array,
    *,
    dimension_numbers: lax.GatherDimensionNumbers,
    slice_sizes: Shape,
    mode: lax.GatherScatterMode,
    fill_value: ArrayLike,
    **_: object,
) -> Array:
    """Each window's places are those that it would have at index 0, and an offset."""
    axes, zeros = dimension_numbers, np.zeros(indices.shape, np.int32)
    windows = lax.gather(_places(table.shape), zeros, axes, slice_sizes, mode="clip")
    corner: list[Array | int] = [0] * table.ndim
    inside = jnp.bool(True)
    for k, axis in enumerate(axes.start_index_map):
        start = lax.expand_dims(indices[..., k], axes.offset_dims)
        corner[axis] = _clamped(start, table.shape[axis], slice_sizes[axis])
        inside &= corner[axis] == start
    taken = _take(table, windows + _offset(table.shape, corner))
    if mode != lax.GatherScatterMode.FILL_OR_DROP:
        return taken
    return jnp.where(inside, taken, jnp.asarray(fill_value, table.dtype))


def _pool(
    combine: Combine,
    identity: float,
    results: Results,
    x: Array,
    *,
    window_dimensions: Shape,
    window_strides: Shape,
    padding: Sequence[tuple[int, int]],
    base_dilation: Shape,
    window_dilation: Shape,
) -> Array:
    config = [(*ends, gap - 1) for ends, gap in zip(padding, base_dilation, strict=True)]
    x = lax.pad(x, jnp.asarray(identity).astype(x.dtype), config)
    reach = np.multiply(np.subtract(results[0].shape, 1), window_strides) + 1
    corners = (np.multiply(i, window_dilation) for i in np.ndindex(window_dimensions))
    shifted = (lax.slice(x, i.tolist(), (i + reach).tolist(), window_strides) for i in corners)
    return functools.reduce(combine, shifted)


def _bitcast(results: Results, x: Array, *, new_dtype: np.dtype) -> Array:
    """The simplex compares floats by their bits. ONNX 1.13 cannot, so they are worked out."""
    if results[0].shape != x.shape or {"float16", "bfloat16"} & {str(x.dtype), str(new_dtype)}:
        raise UnsupportedError(f"a bitcast from {x.dtype} to {new_dtype}")
    bits = _bits_of(x) if x.dtype.kind == "f" else x.astype(f"i{x.dtype.itemsize}")
    return _float_of(bits, new_dtype) if new_dtype.kind == "f" else bits.astype(new_dtype)


def _powers_of_two(info: np.finfo) -> Float[np.ndarray, "exponents"]:
    """By the exponent's bits, less one: from the least normal number to infinity."""
    return np.append(2.0 ** np.arange(info.minexp, info.maxexp), np.inf).astype(info.dtype)


def _bits_of(x: Array) -> Array:
    info, whole = np.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    powers, unit, size = _powers_of_two(info), 2**info.nmant, jnp.where(jnp.isfinite(x), abs(x), 0)
    # A rounded logarithm is the exponent, or one too high.
    guess = jnp.log(jnp.maximum(size, info.tiny)) / math.log(2) - info.minexp + 0.5
    exponent = guess.astype(whole)
    exponent -= (size < _take(powers, exponent)) & (exponent > 0)
    bits = exponent * unit + (size / _take(powers, exponent) * float(unit)).astype(whole)
    bits = jnp.where(
        jnp.isfinite(x), bits, len(powers) * unit + (x != x).astype(whole) * (unit // 2)
    )
    return jnp.where(x < 0, bits + np.iinfo(whole).min, bits)


def _float_of(bits: Array, dtype: np.dtype) -> Array:
    info = np.finfo(dtype)
    powers, unit, size = _powers_of_two(info), 2**info.nmant, bits & np.iinfo(bits.dtype).max
    exponent = jnp.maximum(lax.div(size, bits.dtype.type(unit)) - 1, 0)
    x = (size - exponent * unit).astype(dtype) / float(unit) * _take(powers, exponent)
    return jnp.where(size > len(powers) * unit, jnp.nan, jnp.where(bits < 0, -x, x))


def _kernel(
    _: Results, *args: Array, program: ClosedJaxpr, shape: Shape, **__: object
) -> Sequence[Array]:
    return run_in_lockstep(Batch(program, shape, args))


def _atan2(y: Array, x: Array) -> Array:
    angle = lax.atan(jnp.where(y == 0, 0, y / x))
    return jnp.where(
        x < 0, angle + jnp.where(y < 0, -1, 1).astype(x.dtype) * np.pi, jnp.sign(y) * abs(angle)
    )


def _remainder(x: Array, y: Array) -> Array:
    quotient = lax.div(x, y)
    return x - y * (jnp.trunc(quotient) if jnp.issubdtype(x.dtype, jnp.floating) else quotient)


def _shift_right_arithmetic(x: Array, y: Array) -> Array:
    return jnp.where(x < 0, ~lax.shift_right_logical(~x, y), lax.shift_right_logical(x, y))


_ELEMENTWISE: dict[str, Expansion] = COMPOSITES | {
    "atan2": _atan2,
    "cbrt": lambda x, **_: jnp.sign(x) * abs(x) ** (1 / 3),
    "erfc": lambda x: 1 - lax.erf(x),
    "exp2": lambda x, **_: 2**x,
    "log2": lambda x, **_: jnp.log(x) / math.log(2),
    "ne": lambda x, y: ~lax.eq(x, y),
    "rem": _remainder,
    "shift_right_arithmetic": _shift_right_arithmetic,
}
_EXPANSIONS: dict[str, Expansion] = expansions.EXPANSIONS | {
    "bitcast_convert_type": _bitcast,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "kernel": _kernel,
    "reduce_window_max": functools.partial(_pool, lax.max, -np.inf),
    "reduce_window_min": functools.partial(_pool, lax.min, np.inf),
    "reduce_window_sum": functools.partial(_pool, lax.add, 0),
    "while": expansions.EXPANSIONS["batched while"],
}
