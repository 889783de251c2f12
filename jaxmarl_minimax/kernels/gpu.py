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
from jaxmarl_minimax.kernels.batch import Batch, run_in_lockstep
from jaxmarl_minimax.kernels.scalarize import Table, in_registers

_WARP, _BLOCK = 32, 128
_WARPS_TO_FILL = 1024  # about two for each of an H100's 528 schedulers
_SMALL = 16  # arguments up to this size are kept in registers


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


def run_item(batch: Batch, item: Array, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    """One thread's work, on references laid out by `buffers`."""
    args: list[scalarize.Value] = []
    for i, (arg, aval) in enumerate(zip(batch.args, batch.program.in_avals, strict=True)):
        if _in_place(batch, i):
            table = _table(outputs[i], item, aval, writable=True)
        else:
            table = _table(inputs[i], batch.position(item, arg), aval, writable=False)
        args.append(table if aval.size > _SMALL else in_registers(table))

    results = scalarize.evaluate(batch.program, *args)
    pending = [
        (_table(outputs[i], item, batch.program.out_avals[i], writable=True), in_registers(result))
        for i, result in enumerate(results)
        if not (_in_place(batch, i) and _same_memory(result, args[i]))
    ]
    for table, result in pending:
        table.write(result, ())


def buffers(batch: Batch) -> tuple[list[Any], list[Array]]:
    """Inputs and outputs as `[item, element]`. A table updated in place starts as an output."""
    inputs, outputs = [], []
    for i, (arg, aval) in enumerate(zip(batch.args, batch.program.in_avals, strict=True)):
        inputs.append(None if _in_place(batch, i) else _stored(arg.reshape(-1, aval.size)))
    for i, aval in enumerate(batch.program.out_avals):
        first = batch.args[i] if _in_place(batch, i) else jnp.zeros((), aval.dtype)
        full = jnp.broadcast_to(first, batch.shape + aval.shape)
        outputs.append(_stored(full.reshape(batch.size, aval.size)))
    return inputs, outputs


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
    inputs, starts = buffers(batch)
    outputs = [jax.new_ref(start) for start in starts]

    def body(inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        thread = lax.axis_index("block") * _BLOCK + thread_in_block()
        warp, lane = lax.div(thread, np.int32(_WARP)), lax.rem(thread, np.int32(_WARP))
        item = warp * lanes + lane
        work = functools.partial(run_item, batch, item, inputs, outputs)
        pl.when((lane < lanes) & (item < batch.size))(work)

    plgpu.kernel(
        body,
        grid=(math.ceil(batch.size / (lanes * _BLOCK // _WARP)),),
        grid_names=("block",),
        compiler_params=plgpu.CompilerParams(
            lowering_semantics=plgpu.LoweringSemantics.Lane, unsafe_no_auto_barriers=True
        ),
    )(inputs, outputs)
    pairs = zip(outputs, batch.program.out_avals, strict=True)
    return batch.unstacked([jax.freeze(output).astype(aval.dtype) for output, aval in pairs])


def _in_place(batch: Batch, i: int) -> bool:
    """Whether output i is a table that takes over argument i's memory."""
    before, after = batch.program.in_avals[i : i + 1], batch.program.out_avals[i : i + 1]
    return [(x.shape, x.dtype) for x in before] == [(x.shape, x.dtype) for x in after] and (
        before[0].size > _SMALL
    )


def _same_memory(result: scalarize.Value, arg: Any) -> bool:
    return isinstance(result, Table) and result.load is arg.load and not result.spent


def _stored(array: Array) -> Array:
    """Mosaic packs booleans into bits, so they cross as bytes."""
    return array.astype(jnp.int8) if array.dtype == bool else array


def _table(ref: Any, row: Array, aval: Any, *, writable: bool) -> Table:
    def load(index: Any) -> Array:
        stored = ref[row, index]
        return stored != 0 if aval.dtype == bool else stored

    def store(index: Any, value: Any) -> None:
        ref[row, index] = lax.convert_element_type(value, ref.dtype)

    return Table(aval.shape, load, store if writable else None)
