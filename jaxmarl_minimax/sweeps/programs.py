"""A job's methods, mapped over seeds, rows and devices, and compiled."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding

from jaxmarl_minimax.learners.schedules import Clock
from jaxmarl_minimax.sweeps.group import Group, Rows, stacked_shapes
from jaxmarl_minimax.sweeps.job import Job
from jaxmarl_minimax.sweeps.plan import Plan

BY_ROW = jax.P("rows")


class Programs(NamedTuple):
    """All but `prepare` take `Rows`, a pytree of `[row, seed, ...]`, and a tuple of the rest."""

    prepare: Callable[..., Any]
    init: Callable[..., Any]
    advance: Callable[..., Any]
    evaluate: Callable[..., Any]
    policies: Callable[..., Any]


def compile_programs(group: Group, plan: Plan, mesh: Mesh, pool: Executor) -> Programs:
    """For one batch on each device of `mesh`. Each program compiles while the next is traced."""
    count = mesh.size * plan.rows
    rows = group.abstract_rows(count)
    seeds = jax.ShapeDtypeStruct((count, plan.width), np.uint32)
    runs, step = stacked_shapes(group.shapes.run, *seeds.shape), np.int32(0)
    # Hosts compile on their own, so none may wait for another to share in the tuning.
    options = {"xla_gpu_shard_autotuning": False} if jax.process_count() > 1 else None

    futures = [pool.submit(group.preparation.lower().compile, options)]
    for method, together, items, rest in [
        (_init, plan.rows, seeds, ()),
        (_advance, plan.rows, runs, (Clock(step, step), step)),
        (_evaluate, plan.together, runs, ()),
        (_policies, plan.rows, runs, ()),
    ]:
        lowered = _mapped(method, together, mesh).lower(rows, items, rest)
        futures.append(pool.submit(lowered.compile, options))
    return Programs(*(future.result() for future in futures))


def _init(job: Job, context: Any, seed: Array) -> Any:
    return job.init(context, jax.random.key(seed))


def _advance(job: Job, context: Any, run: Any, clock: Clock, stop: Array) -> Any:
    return job.advance(context, run, clock, stop)


def _evaluate(job: Job, context: Any, run: Any) -> tuple[Any, dict[str, Array]]:
    return job.evaluate(context, run)


def _policies(job: Job, context: Any, run: Any) -> dict[str, Array]:
    return job.policies(run)


@functools.cache  # so that JAX finds what an earlier sweep compiled
def _mapped(method: Callable[..., Any], together: int, mesh: Mesh) -> Any:
    """`method` for every seed of every row, with `together` rows at a time on each device."""

    def on_device(rows: Rows, items: Any, rest: tuple[Any, ...]) -> Any:
        def on_row(row: tuple[list[Any], Any]) -> Any:
            job, context = rows.join(row[0])
            return jax.vmap(lambda item: method(job, context, item, *rest))(row[1])

        if together == len(jax.tree.leaves(items)[0]):
            return jax.vmap(on_row)((rows.varied, items))
        return lax.map(on_row, (rows.varied, items), batch_size=together)

    def program(rows: Rows, items: Any, rest: tuple[Any, ...]) -> Any:
        if mesh.size == 1:
            return on_device(rows, items, rest)
        specs = Rows(jax.P(), BY_ROW, rows.structure), BY_ROW, jax.P()  # type: ignore[arg-type]
        # Devices never talk to each other, so a job need not say what varies between them.
        on_all = jax.shard_map(
            on_device, mesh=mesh, in_specs=specs, out_specs=BY_ROW, check_vma=False
        )
        return on_all(rows, items, rest)

    program.__name__ = method.__name__
    donated = "items" if method in (_advance, _evaluate) else None
    return jax.jit(program, donate_argnames=donated, out_shardings=NamedSharding(mesh, BY_ROW))
