"""On a CPU, a batch is one native function that runs the items one after another."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.scheduling_groups import xla_metadata_call
from jax.extend.core import jaxpr_as_fun

from jaxmarl_minimax.kernels.batch import Batch
from jaxmarl_minimax.kernels.indexing import read, write
from jaxmarl_minimax.kernels.programs import equations
from jaxmarl_minimax.kernels.reductions import needs_library, shortened
from jaxmarl_minimax.kernels.scalar_rules import PRIMITIVES

# XLA puts these attributes on the tiny loops that it compiles whole, instead of dispatching each
# operation through its runtime. Were it to stop reading them, results would stay the same.
_compile_whole = xla_metadata_call(xla_cpu_small_call="true", inlineable="false")


def run(batch: Batch) -> Sequence[Array]:
    """Run the batch item by item, so that each takes only its own branches and stays in cache."""
    inputs, outputs = batch.program.in_avals, batch.program.out_avals
    whole = _is_self_contained(batch)
    program = shortened(batch.program) if whole else batch.program

    def run_all(zero: Array, *stacks: Array) -> Sequence[Array]:
        def run_item(item: Array, stored: list[Array]) -> list[Array]:
            sources = [stored[i] if batch.in_place(i) else x for i, x in enumerate(stacks)]
            args = [
                read(sources[i], batch.position(item, i)).reshape(aval.shape)
                for i, aval in enumerate(inputs)
            ]
            results = jaxpr_as_fun(program)(*args)
            return [write(*pair, item) for pair in zip(stored, results, strict=True)]

        # XLA aborts on a whole function with an unused argument. It cannot tell that `zero` is 0,
        # so this makes the loop depend on them all.
        first = zero * jnp.stack([stack[0, 0] != 0 for stack in stacks]).sum(dtype=jnp.int32)
        stored = [
            stacks[i] if batch.in_place(i) else jnp.zeros((batch.size, aval.size), aval.dtype)
            for i, aval in enumerate(outputs)
        ]
        return lax.fori_loop(first, jnp.int32(batch.size), run_item, stored)

    function = _compile_whole(run_all) if whole else run_all
    # The barrier also keeps the caller's constants from changing how the program rounds.
    operands = lax.optimization_barrier((jnp.int32(0), *map(batch.stacked, range(len(inputs)))))
    return batch.unstacked(function(*operands))


def _is_self_contained(batch: Batch) -> bool:
    """Sorts, scatters and large reductions are library calls, which need XLA's runtime."""
    operations = equations(batch.program.jaxpr)
    return all(x.primitive.name in PRIMITIVES and not needs_library(x) for x in operations)
