"""What a thread needs from Mosaic GPU and Pallas does not offer. It is slow to import."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.mosaic import gpu as mosaic
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import arith, math

_SCALAR = plgpu.Layout.WG_SPLAT(())


def thread_in_block() -> Array:
    """Mosaic keeps a copy of each scalar in every thread.

    Seeding one with the thread's own number is all that it takes for them to go their own ways.
    """
    return _inline(mosaic.thread_idx, np.dtype(np.int32))


def _inline(operation: Callable[..., ir.Value], dtype: np.dtype, *operands: Array) -> Array:
    signed = dtype.kind == "i" if dtype.kind in "iu" else None

    @plgpu.inline_mgpu(
        arg_types=(_SCALAR,) * len(operands),
        return_type=plgpu.ShapeDtypeStruct((), dtype, layout=_SCALAR),
    )
    def lowered(_: object, *scalars: mosaic.FragmentedArray) -> mosaic.FragmentedArray:
        result = operation(*(x.registers.item() for x in scalars))
        return mosaic.FragmentedArray.splat(result, (), is_signed=signed)

    return lowered(*operands)


def _on_floats(operation: Callable[..., ir.Value], *operands: Array) -> Array:
    dtype = operands[0].dtype
    return _inline(operation, dtype, *(jnp.asarray(x).astype(dtype) for x in operands))


_SAME_NAME = (
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cbrt",
    "cosh",
    "erfc",
    "floor",
    "sinh",
    "tan",
)
FLOAT_FUNCTIONS = {
    name: functools.partial(_on_floats, operation)
    for name, operation in (
        {x: getattr(math, x) for x in _SAME_NAME} | {"pow": math.powf, "rem": arith.remf}
    ).items()
}
