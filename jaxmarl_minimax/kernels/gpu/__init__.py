"""On a GPU, a batch is one Pallas kernel in which each thread runs one whole item."""

import functools
import math
import weakref
from collections.abc import Sequence
from typing import cast

import jax
import numpy as np
from jax import Array, Ref, lax
from jax.extend.core import ClosedJaxpr

from jaxmarl_minimax.kernels.batch import Batch, in_place, run_in_lockstep
from jaxmarl_minimax.kernels.compiler.machine import BOOL, UnsupportedError
from jaxmarl_minimax.kernels.compiler.replay import replay_program
from jaxmarl_minimax.kernels.gpu.thread import Thread

_WARP, _BLOCK = 32, 128
_WARPS_TO_FILL = 1024  # about two for each of an H100's 528 schedulers

_obstacles: weakref.WeakKeyDictionary[ClosedJaxpr, str | None] = weakref.WeakKeyDictionary()


def run(batch: Batch) -> Sequence[Array]:
    """Give each item a thread if the card and the program allow it; if not, run in lockstep."""
    as_threads = batch.threads and not obstacle(batch.program)
    return _launch(batch) if as_threads else run_in_lockstep(batch)


def obstacle(program: ClosedJaxpr) -> str | None:
    """What keeps the program from running as threads, if anything does."""
    if not has_threads():
        return "a card before Hopper"
    if program not in _obstacles:
        _obstacles[program] = _trial(program)
    return _obstacles[program]


def has_threads() -> bool:
    """Pallas's Mosaic GPU backend needs Hopper or later."""
    capability = getattr(jax.local_devices()[0], "compute_capability", 0)
    return float(capability) >= 9


def _trial(program: ClosedJaxpr) -> str | None:
    """Lower one item. Only that shows what Mosaic lacks, which it reports in many ways."""
    launch = jax.jit(lambda *args: _launch(Batch(program, (), args)))
    args = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in program.in_avals]
    try:
        with jax.enable_x64(True):
            launch.trace(*args).lower(lowering_platforms=("cuda",))
    except UnsupportedError as error:
        return str(error)
    except Exception as error:
        reason = next(iter(str(error).splitlines()), type(error).__name__)
        return f"an operation that Mosaic GPU lacks ({reason})"
    return None


def run_item(
    thread: Thread, batch: Batch, item: Array, inputs: Sequence[Ref], fresh: Sequence[Ref | None]
) -> None:
    """One thread's work, on references to what `buffers` lays out."""
    replay_program(
        thread,
        batch.program,
        lambda i: (inputs[i], batch.position(item, i)),
        lambda i: (fresh[i], item),
    )


def buffers(batch: Batch) -> tuple[list[Array | Ref], list[jax.ShapeDtypeStruct | None]]:
    """The stacked inputs, and the outputs' shapes. An output is None if it is made in place."""
    stacks = map(batch.stacked, range(len(batch.args)))
    arrays = [lax.collapse(x[..., None], 1).astype(_stored(x.dtype)) for x in stacks]
    inputs: list[Array | Ref] = list(arrays)
    fresh: list[jax.ShapeDtypeStruct | None] = []
    for i, aval in enumerate(batch.program.out_avals):
        if in_place(batch.program, i):
            inputs[i] = jax.new_ref(_fenced(arrays[i]))
            fresh.append(None)
        else:
            fresh.append(jax.ShapeDtypeStruct((batch.size, aval.size), _stored(aval.dtype)))
    return inputs, fresh


def results(
    batch: Batch, inputs: Sequence[Array | Ref], fresh: Sequence[Array | None]
) -> Sequence[Array]:
    """The batch's outputs, once every item has run."""
    stored = [jax.freeze(cast(Ref, inputs[i])) if x is None else x for i, x in enumerate(fresh)]
    pairs = zip(_fenced(stored), batch.program.out_avals, strict=True)
    return batch.unstacked([x.astype(aval.dtype) for x, aval in pairs])


def _launch(batch: Batch) -> Sequence[Array]:
    from jax.experimental import pallas as pl  # slow to import, and of no use on a CPU
    from jax.experimental.pallas import mosaic_gpu as plgpu

    from jaxmarl_minimax.kernels.gpu.mosaic import FLOAT_FUNCTIONS, thread_in_block

    # The threads of a warp wait for each other's branches, so a small batch is spread thinly.
    lanes = min(math.ceil(batch.size / _WARPS_TO_FILL), _WARP)
    inputs, shapes = buffers(batch)

    def body(inputs: Sequence[Ref], *fresh: Ref | None) -> None:
        thread = lax.axis_index("block") * _BLOCK + thread_in_block()
        warp, lane = lax.div(thread, np.int32(_WARP)), lax.rem(thread, np.int32(_WARP))
        item = warp * lanes + lane
        work = functools.partial(run_item, Thread(FLOAT_FUNCTIONS), batch, item, inputs, fresh)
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


def _fenced[Tree](arrays: Tree) -> Tree:
    """Unfenced, XLA fuses a kernel with an outer loop's slices, and loses its in-place writes."""
    return lax.optimization_barrier(arrays)


def _stored(dtype: np.dtype) -> np.dtype:
    """Mosaic packs booleans into bits, so they cross as bytes."""
    return np.dtype(np.int8) if dtype == BOOL else dtype
