"""Array operations that are written in JAX, in terms of simpler ones, and traced in their place.

Each takes its results' shapes and dtypes, and then the operation's own operands and parameters.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun
from jax.scipy.special import ndtri

from jaxmarl_minimax.core.pytree import select
from jaxmarl_minimax.kernels.batch import Batch, run_in_turn
from jaxmarl_minimax.kernels.compiler import threefry
from jaxmarl_minimax.kernels.compiler.machine import UnsupportedError
from jaxmarl_minimax.kernels.compiler.scalar_functions import ordinal
from jaxmarl_minimax.kernels.indexing import read, write

Results = Sequence[ShapeDtypeStruct]
Combine = Callable[[Array, Array], Array]

_LONGEST_UNROLLED_SCAN = 64
_MOST_UNROLLED_WRITES = 4
_LONGEST_SORT = 2048  # it takes quadratic time


def _loop[Carry](count: int, body: Callable[[Array, Carry], Carry], start: Carry) -> Carry:
    """`fori_loop`, which with a known count would be a `scan`."""

    def step(loop: tuple[Array, Carry]) -> tuple[Array, Carry]:
        return loop[0] + 1, body(*loop)

    return lax.while_loop(lambda loop: loop[0] < count, step, (jnp.int32(0), start))[1]


def _scan(
    results: Results, *args: Array, jaxpr: ClosedJaxpr, length: int, reverse: bool, **_: object
) -> list[Array]:
    # What is scanned over, and what is stacked, have an axis more outside than in.
    scanned = sum(x.ndim > y.ndim for x, y in zip(args, jaxpr.in_avals, strict=True))
    carried = sum(x.ndim == y.ndim for x, y in zip(results, jaxpr.out_avals, strict=True))
    first, last = len(args) - scanned - carried, len(args) - scanned

    def step(i: Array, loop: list[Array]) -> list[Array]:
        i = length - 1 - i if reverse else i
        made = jaxpr_as_fun(jaxpr)(
            *args[:first], *loop[:carried], *(read(x, i) for x in args[last:])
        )
        stacks = zip(loop[carried:], made[carried:], strict=True)
        return [*made[:carried], *(write(stack, y, i) for stack, y in stacks)]

    start = [*args[first:last], *(jnp.zeros(x.shape, x.dtype) for x in results[carried:])]
    return _loop(length, step, start) if length else start


def _batched_while(
    _: Results,
    *args: Array,
    cond_jaxpr: ClosedJaxpr,
    body_jaxpr: ClosedJaxpr,
    cond_nconsts: int,
    body_nconsts: int,
    **__: object,
) -> list[Array]:
    """Under `vmap` each item has its own test, and keeps what it has once that fails."""
    end = cond_nconsts + body_nconsts

    def going(carry: list[Array]) -> Array:
        return jaxpr_as_fun(cond_jaxpr)(*args[:cond_nconsts], *carry)[0]

    def step(loop: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        carry = select(
            loop[0], list(jaxpr_as_fun(body_jaxpr)(*args[cond_nconsts:end], *loop[1])), loop[1]
        )
        return going(carry), carry

    start = list(args[end:])
    return lax.while_loop(lambda loop: loop[0].any(), step, (going(start), start))[1]


def _cumulative(combine: Combine, _: Results, x: Array, *, axis: int, reverse: bool) -> Array:
    x = jnp.moveaxis(jnp.flip(x, axis) if reverse else x, axis, 0)
    if len(x) > _LONGEST_UNROLLED_SCAN:
        wide = x.astype(np.float64) if x.dtype == np.float32 else x  # or rounding would build up
        step = lambda i, x: write(x, combine(read(x, i), read(x, i + 1)), i + 1)  # noqa: E731
        x = _loop(len(x) - 1, step, wide).astype(x.dtype)
    else:  # Hillis and Steele's scan, which takes few steps of whole vectors
        for shift in 2 ** np.arange(max(len(x) - 1, 0).bit_length()):
            earlier = jnp.concatenate([x[:shift], x[:-shift]])
            reached = lax.broadcasted_iota(np.int32, x.shape, 0) >= shift
            x = jnp.where(reached, combine(earlier, x), x)
    x = jnp.moveaxis(x, 0, axis)
    return jnp.flip(x, axis) if reverse else x


def _arg_extreme(
    extreme: Callable[..., Array], results: Results, x: Array, *, axes: tuple[int], **_: object
) -> Array:
    """The first of equals, and a NaN before any number."""
    (axis,) = axes
    wins = (x == extreme(x, axis, keepdims=True)) | (x != x)
    positions = lax.broadcasted_iota(np.int32, x.shape, axis)
    return jnp.where(wins, positions, x.shape[axis] - 1).min(axis).astype(results[0].dtype)


def _dot_general(
    results: Results, x: Array, y: Array, *, dimension_numbers: lax.DotDimensionNumbers, **_: object
) -> Array:
    (contracted, batched), (result,) = dimension_numbers, results

    def arranged(side: int, operand: Array) -> tuple[Array, int]:
        leading = [*batched[side], *contracted[side]]
        free = [axis for axis in range(operand.ndim) if axis not in leading]
        return operand.astype(result.dtype).transpose(*leading, *free), len(free)

    (x, x_free), (y, y_free) = arranged(0, x), arranged(1, y)
    shared = x.ndim - x_free
    x = lax.expand_dims(x, range(x.ndim, x.ndim + y_free))
    y = lax.expand_dims(y, range(shared, shared + x_free))
    return (x * y).sum(range(len(batched[0]), shared), result.dtype)


def _scatter(
    combine: Combine,
    _: Results,
    table: Array,
    indices: Array,
    updates: Array,
    *,
    dimension_numbers: lax.ScatterDimensionNumbers,
    mode: lax.GatherScatterMode,
    update_jaxpr: Jaxpr | None,
    **__: object,
) -> Array:
    """One window after another."""
    axes, batch = dimension_numbers, indices.shape[:-1]
    if combine is _replace and update_jaxpr and update_jaxpr.outvars != update_jaxpr.invars[1:]:
        raise UnsupportedError("scatter with a function")
    updates = jnp.moveaxis(updates, axes.update_window_dims, range(len(batch), updates.ndim))
    window = lax.expand_dims(
        jnp.zeros(updates.shape[len(batch) :]),
        [*axes.inserted_window_dims, *axes.operand_batching_dims],
    ).shape

    def update(place: Sequence[Array | int], table: Array) -> Array:
        wanted, starts, inside = read(indices, *place), [jnp.int32(0)] * table.ndim, jnp.bool(True)
        for axis, of in zip(
            axes.operand_batching_dims, axes.scatter_indices_batching_dims, strict=True
        ):
            starts[axis] = jnp.int32(place[of])
        for k, axis in enumerate(axes.scatter_dims_to_operand_dims):
            most = min(table.shape[axis] - window[axis], np.iinfo(indices.dtype).max)
            start = lax.min(lax.max(wanted[k], indices.dtype.type(0)), indices.dtype.type(most))
            starts[axis], inside = start.astype(np.int32), inside & (start == wanted[k])
        old = lax.dynamic_slice(table, starts, window, allow_negative_indices=False)
        new = combine(old, read(updates, *place).reshape(window))
        new = new if mode == lax.GatherScatterMode.CLIP else jnp.where(inside, new, old)
        return lax.dynamic_update_slice(table, new, starts, allow_negative_indices=False)

    if not updates.size:
        return table
    if math.prod(batch) <= _MOST_UNROLLED_WRITES:
        return functools.reduce(lambda x, place: update(place, x), np.ndindex(batch), table)
    return _loop(math.prod(batch), lambda i, x: update(jnp.unravel_index(i, batch), x), table)


def _replace(old: Array, new: Array) -> Array:
    return new


def _ranks(keys: Sequence[Array]) -> Array:
    """Each element's place in a stable sort along the last axis, by comparing every pair."""
    if (length := keys[0].shape[-1]) > _LONGEST_SORT:
        raise UnsupportedError(f"a sort of over {_LONGEST_SORT} elements")
    positions = jnp.arange(length, dtype=np.int32)
    before = positions[:, None] < positions[None]
    for key in reversed(keys):
        other, own = key[..., :, None], key[..., None, :]
        before = (other < own) | ((other == own) & before)
    return before.sum(-2, dtype=np.int32)


def _order(keys: Sequence[Array], count: int) -> Array:
    """Where the first `count` elements of the sorted array come from."""
    ranks = _ranks(keys)[..., None]
    sources = jnp.arange(ranks.shape[-2], dtype=np.int32)[:, None]
    return jnp.where(ranks == jnp.arange(count, dtype=np.int32), sources, 0).sum(-2, dtype=np.int32)


def _sort(_: Results, *operands: Array, dimension: int, num_keys: int, **__: object) -> list[Array]:
    moved = [jnp.moveaxis(x, dimension, -1) for x in operands]
    # JAX sorts both zeros as one, and every NaN last.
    keys = [
        ordinal(jnp.where(x == 0, 0, jnp.where(x != x, jnp.nan, x))) if x.dtype.kind == "f" else x
        for x in moved[:num_keys]
    ]
    order = _order(keys, keys[0].shape[-1])
    return [
        jnp.moveaxis(jnp.take_along_axis(x, order, -1, mode="clip"), -1, dimension) for x in moved
    ]


def _top_k(_: Results, x: Array, *, k: int, axis: int, **__: object) -> list[Array]:
    x = jnp.moveaxis(x, axis, -1)
    order = _order([~ordinal(x)], k)
    return [
        jnp.moveaxis(y, -1, axis) for y in (jnp.take_along_axis(x, order, -1, mode="clip"), order)
    ]


def _tile(_: Results, x: Array, *, reps: Sequence[int]) -> Array:
    spread = lax.broadcast_in_dim(
        x, [n for pair in zip(reps, x.shape, strict=True) for n in pair], range(1, 2 * x.ndim, 2)
    )
    return spread.reshape(np.multiply(reps, x.shape))


def _uneven_pad(
    _: Results, x: Array, fill: Array, *, padding_config: Sequence[tuple[int, int, int]]
) -> Array:
    """A pad that also crops, or fills between the elements."""
    for axis, (low, high, between) in enumerate(padding_config):
        length = x.shape[axis]
        sources = np.full(length + max(length - 1, 0) * between, length)
        sources[:: between + 1] = np.arange(length)
        sources = np.pad(sources, (max(low, 0), max(high, 0)), constant_values=length)
        sources = sources[max(-low, 0) : len(sources) - max(-high, 0)]
        x = lax.pad(x, fill, [(0, int(i == axis), 0) for i in range(x.ndim)])
        x = jnp.take(x, sources, axis, mode="clip")
    return x


def _erf_inv(_: Results, x: Array) -> Array:
    wide = jnp.abs(x).astype(np.float64)
    series = (
        wide
        * (math.sqrt(math.pi) / 2)
        * (1 + math.pi / 12 * wide**2 + 7 / 480 * math.pi**2 * wide**4)
    )
    size = jnp.where(wide < 1e-3, series, -ndtri((1 - wide) / 2) / math.sqrt(2))
    return jnp.where(x < 0, -size, size).astype(x.dtype)


def _kernel(
    _: Results, *args: Array, program: ClosedJaxpr, shape: tuple[int, ...], **__: object
) -> Sequence[Array]:
    return run_in_turn(Batch(program, shape, args)) if shape else jaxpr_as_fun(program)(*args)


EXPANSIONS: dict[str, Callable[..., Array | Sequence[Array]]] = {
    **threefry.EXPANSIONS,
    "argmax": functools.partial(_arg_extreme, jnp.max),
    "argmin": functools.partial(_arg_extreme, jnp.min),
    "batched while": _batched_while,
    "cumlogsumexp": functools.partial(_cumulative, jnp.logaddexp),
    "cummax": functools.partial(_cumulative, lax.max),
    "cummin": functools.partial(_cumulative, lax.min),
    "cumprod": functools.partial(_cumulative, lax.mul),
    "cumsum": functools.partial(_cumulative, lax.add),
    "dot_general": _dot_general,
    "empty": lambda results, **_: jnp.zeros(results[0].shape, results[0].dtype),
    "erf_inv": _erf_inv,
    "kernel": _kernel,
    "long sum": lambda _, x, axes, **__: x.sum(axes, np.float64).astype(x.dtype),
    "platform_index": lambda _, **__: jnp.int32(0),  # the `cond` that reads it is resolved
    "scan": _scan,
    "scatter": functools.partial(_scatter, _replace),
    "scatter-add": functools.partial(_scatter, jnp.add),
    "scatter-max": functools.partial(_scatter, jnp.maximum),
    "scatter-min": functools.partial(_scatter, jnp.minimum),
    "scatter-mul": functools.partial(_scatter, jnp.multiply),
    "scatter-sub": functools.partial(_scatter, jnp.subtract),
    "sort": _sort,
    "tile": _tile,
    "top_k": _top_k,
    "uneven pad": _uneven_pad,
}
