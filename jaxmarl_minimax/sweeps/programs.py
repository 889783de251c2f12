"""A run's stages, mapped over seeds, rows and devices, and compiled."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.stages import Compiled, Traced, Wrapped
from jaxtyping import PyTree

from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.kernels import obstacles
from jaxmarl_minimax.sweeps import stages
from jaxmarl_minimax.sweeps.group import Group, Leaves, Shared, stacked_shapes
from jaxmarl_minimax.sweeps.plan import Plan

BY_ROW = jax.P("rows")
Stage = Callable[..., PyTree]


class Programs(NamedTuple):
    """`prepare` takes a job. The others take what all rows share, what varies as `[row, ...]`,
    runs or their seeds and starts as `[row, seed, ...]`, and a tuple of any further arguments.
    `obstacles` are what keeps training off the fast path.
    """

    obstacles: list[str]
    prepare: Compiled
    init: Compiled
    advance: Compiled
    evaluate: Compiled
    policies: Compiled


def compile_programs(
    group: Group, plan: Plan, mesh: Mesh, pool: Executor, *, tables: bool = False
) -> Programs:
    """For one batch on each device of `mesh`. Each program compiles while the next is traced."""
    count = mesh.size * plan.rows
    rows = group.abstract_rows(count)
    seeds = jax.ShapeDtypeStruct((count, plan.width), np.uint32)
    runs, step = stacked_shapes(group.shapes.run, *seeds.shape), np.int32(0)
    # Hosts compile on their own, so none may wait for another to share in the tuning.
    options = {"xla_gpu_shard_autotuning": False} if jax.process_count() > 1 else None

    def traced(stage: Stage, together: int, *args: PyTree, squeeze: bool = True) -> Traced:
        return _mapped(stage, together, mesh, squeeze).trace(*rows, *args)

    def compiled(program: Traced) -> Future[Compiled]:
        return pool.submit(program.lower().compile, options)

    init = compiled(
        traced(stages.init, plan.rows, (seeds, stacked_shapes(group.start, *seeds.shape)), ())
    )
    # Squeezing costs a copy of the run at each call. Only a loop that XLA runs is worth that.
    args = runs, (Clock(step, step), step)
    training = traced(stages.advance, plan.rows, *args, squeeze=plan.batch_size == 1)
    if not any(x.primitive.name == "while" for x in training.jaxpr.eqns):
        training = traced(stages.advance, plan.rows, *args, squeeze=False)
    advance = compiled(training)
    evaluate = compiled(traced(stages.evaluate, plan.together, runs, ()))
    keeping = stages.policies_and_tables if tables else stages.policies
    policies = compiled(traced(keeping, plan.rows, runs, ()))
    programs = (
        x.result() for x in (compiled(group.preparation), init, advance, evaluate, policies)
    )
    return Programs(obstacles(training.jaxpr.jaxpr, mesh.devices.flat[0].platform), *programs)


def _each(function: Callable[[PyTree], PyTree], items: PyTree, squeeze: bool) -> PyTree:
    """`vmap`. With `squeeze`, a single item goes without it, which is quicker to compile."""
    if not squeeze or len(jax.tree.leaves(items)[0]) > 1:
        return jax.vmap(function)(items)
    result = function(jax.tree.map(lambda x: x[0], items))
    return jax.tree.map(lambda x: jnp.expand_dims(x, 0), result)


@functools.cache  # so that JAX finds what an earlier sweep compiled
def _mapped(stage: Stage, together: int, mesh: Mesh, squeeze: bool) -> Wrapped:
    """`stage` for every seed of every row, with `together` rows at a time on each device."""

    def program(shared: Shared, varied: Leaves, items: PyTree, rest: tuple[PyTree, ...]) -> PyTree:
        def on_row(row: tuple[Leaves, PyTree]) -> PyTree:
            job, context = shared.join(row[0])
            return _each(lambda item: stage(job, context, item, *rest), row[1], squeeze)

        if together == len(jax.tree.leaves(items)[0]):
            return _each(on_row, (varied, items), squeeze)
        return lax.map(on_row, (varied, items), batch_size=together)

    program.__name__ = stage.__name__
    specs = jax.P(), BY_ROW, BY_ROW, jax.P()
    # Devices never talk to each other, so a job need not say what varies between them.
    sharded = jax.shard_map(program, mesh=mesh, in_specs=specs, out_specs=BY_ROW, check_vma=False)
    return jax.jit(
        sharded if mesh.size > 1 else program,
        in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs),
        out_shardings=NamedSharding(mesh, BY_ROW),
        donate_argnums=2 if stage in (stages.advance, stages.evaluate) else None,
        keep_unused=True,
    )
