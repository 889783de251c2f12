"""On a GPU, a batch is one Pallas kernel in which each thread runs one whole item."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmarl_minimax.kernels import scalarize
from jaxmarl_minimax.kernels.batch import SMALL, Batch, run_in_lockstep
from jaxmarl_minimax.kernels.scalarize import Table, in_registers

_WARP, _BLOCK = 32, 128
_WARPS_TO_FILL = 1024  # about two for each of an H100's 528 schedulers


def run(batch: Batch) -> Sequence[Array]:
    """Give each item a thread if the card and the program allow it; if not, run in lockstep."""
    if has_threads():
        try:
            return jax.jit(lambda *args: _launch(Batch(batch.program, batch.shape, args)))(
                *batch.args
            )
        except NotImplementedError:
            pass
    return run_in_lockstep(batch)


def has_threads() -> bool:
    """Pallas's Mosaic GPU backend needs Hopper or later, and its present interface JAX 0.11."""
    capability = getattr(jax.local_devices()[0], "compute_capability", 0)
    return float(capability) >= 9 and jax.__version_info__ >= (0, 11)


def run_item(batch: Batch, item: Array, inputs: Sequence[Any], fresh: Sequence[Any]) -> None:
    """One thread's work, on references to what `buffers` lays out."""
    args: list[scalarize.Value] = []
    for i, aval in enumerate(batch.program.in_avals):
        table = _table(inputs[i], batch.position(item, i), aval, writable=batch.in_place(i))
        args.append(table if aval.size > SMALL else in_registers(table))

    pending = []
    for i, result in enumerate(scalarize.evaluate(batch.program, *args)):
        if fresh[i] is not None or not _same_memory(result, args[i]):
            ref = inputs[i] if fresh[i] is None else fresh[i]
            table = _table(ref, item, batch.program.out_avals[i], writable=True)
            pending.append((table, in_registers(result)))
    for table, result in pending:
        table.write(result, ())


def buffers(batch: Batch) -> tuple[list[Any], list[jax.ShapeDtypeStruct | None]]:
    """The stacked inputs, and the outputs' shapes. An output is None if it is made in place."""
    inputs = [_stored(batch.stacked(i)) for i in range(len(batch.args))]
    fresh: list[jax.ShapeDtypeStruct | None] = []
    for i, aval in enumerate(batch.program.out_avals):
        if batch.in_place(i):
            inputs[i] = jax.new_ref(_fenced(inputs[i]))
            fresh.append(None)
        else:
            dtype = _stored(np.zeros((), aval.dtype)).dtype
            fresh.append(jax.ShapeDtypeStruct((batch.size, aval.size), dtype))
    return inputs, fresh


def results(batch: Batch, inputs: Sequence[Any], fresh: Sequence[Array | None]) -> Sequence[Array]:
    """The batch's outputs, once every item has run."""
    stored = [jax.freeze(inputs[i]) if x is None else x for i, x in enumerate(fresh)]
    pairs = zip(_fenced(stored), batch.program.out_avals, strict=True)
    return batch.unstacked([x.astype(aval.dtype) for x, aval in pairs])


def _launch(batch: Batch) -> Sequence[Array]:
    from jax.experimental import pallas as pl  # slow to import, and of no use on a CPU
    from jax.experimental.mosaic import gpu as mosaic
    from jax.experimental.pallas import mosaic_gpu as plgpu

    # Mosaic keeps a copy of each scalar in every thread. Seeding one with the thread's own number
    # is all that it takes for the threads to go their own ways.
    @plgpu.inline_mgpu(
        return_type=plgpu.ShapeDtypeStruct((), jnp.int32, layout=plgpu.Layout.WG_SPLAT(()))
    )
    def thread_in_block(_: Any) -> Any:
        return mosaic.FragmentedArray.splat(mosaic.thread_idx(), (), is_signed=True)

    # The threads of a warp wait for each other's branches, so a small batch is spread thinly.
    lanes = min(math.ceil(batch.size / _WARPS_TO_FILL), _WARP)
    inputs, shapes = buffers(batch)

    def body(inputs: Sequence[Any], *fresh: Any) -> None:
        thread = lax.axis_index("block") * _BLOCK + thread_in_block()
        warp, lane = lax.div(thread, np.int32(_WARP)), lax.rem(thread, np.int32(_WARP))
        item = warp * lanes + lane
        work = functools.partial(run_item, batch, item, inputs, fresh)
        pl.when((lane < lanes) & (item < batch.size))(work)

    fresh = plgpu.kernel(
        body,
        out_type=tuple(shapes),
        grid=(math.ceil(batch.size / (lanes * _BLOCK // _WARP)),),
        grid_names=("block",),
        compiler_params=plgpu.CompilerParams(
            lowering_semantics=plgpu.LoweringSemantics.Lane, unsafe_no_auto_barriers=True
        ),
    )(inputs)
    return results(batch, inputs, fresh)


def _fenced(arrays: Any) -> Any:
    """Unfenced, XLA fuses a kernel with an outer loop's slices, and loses its in-place writes."""
    return lax.optimization_barrier(arrays)


def _same_memory(result: scalarize.Value, arg: Any) -> bool:
    return isinstance(result, Table) and result.load is arg.load and not result.spent


def _stored(array: Any) -> Any:
    """Mosaic packs booleans into bits, so they cross as bytes."""
    return array.astype(jnp.int8) if array.dtype == bool else array


def _table(ref: Any, row: Array, aval: Any, *, writable: bool) -> Table:
    def load(index: Any) -> Array:
        stored = ref[row, index]
        return stored != 0 if aval.dtype == bool else stored

    def store(index: Any, value: Any) -> None:
        ref[row, index] = lax.convert_element_type(value, ref.dtype)

    return Table(aval.shape, load, store if writable else None)
