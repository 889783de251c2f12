"""`jax.random`'s default keys and bits. A key's two words are one 64-bit element."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax
from jax.extend.random import threefry2x32_p

from jaxmarl_minimax.kernels.compiler.machine import Shape, UnsupportedError

KEY_DTYPE = np.dtype(np.uint64)


def wrap[Words: (Array, np.ndarray)](words: Words) -> Words:
    return words[..., 0].astype(KEY_DTYPE) << 32 | words[..., 1].astype(KEY_DTYPE)


def _halves(keys: Array) -> tuple[Array, Array]:
    return (keys >> 32).astype(np.uint32), keys.astype(np.uint32)


def _hash(keys: Array, counters: Array) -> Array:
    keys, counters = jnp.broadcast_arrays(keys, counters.astype(KEY_DTYPE))
    high, low = threefry2x32_p.bind(*_halves(keys), *_halves(counters))
    return high.astype(KEY_DTYPE) << 32 | low.astype(KEY_DTYPE)


def _split(_: Sequence[ShapeDtypeStruct], keys: Array, *, shape: Shape, **__: object) -> Array:
    """Each key's hash of each flat position in `shape`."""
    if not jax.config.values["jax_threefry_partitionable"]:
        raise UnsupportedError("jax.random without jax_threefry_partitionable")
    # Flat, since a CPU vectorises along the last axis.
    hashed = _hash(keys[..., None], lax.iota(KEY_DTYPE, math.prod(shape)))
    return hashed.reshape(keys.shape + tuple(shape))


def _bits(results: Sequence[ShapeDtypeStruct], keys: Array, *, shape: Shape, **_: object) -> Array:
    if len(results) > 1:
        raise UnsupportedError("random_bits in several streams")
    hashed, dtype = _split(results, keys, shape=shape), results[0].dtype
    return hashed if dtype == KEY_DTYPE else lax.bitwise_xor(*_halves(hashed)).astype(dtype)


def _seed(_: Sequence[ShapeDtypeStruct], seeds: Array, **__: object) -> Array:
    return seeds.astype(KEY_DTYPE if seeds.dtype.itemsize == 8 else np.uint32).astype(KEY_DTYPE)


EXPANSIONS: dict[str, Callable[..., Array]] = {
    "random_bits": _bits,
    "random_fold_in": lambda _, keys, data: _hash(keys, data),
    "random_seed": _seed,
    "random_split": _split,
    "random_unwrap": lambda _, keys: jnp.stack(_halves(keys), -1),
    "random_wrap": lambda _, words, **__: wrap(words),
}
