"""A job's methods, mapped over seeds, rows and devices, and compiled."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding

from jaxmarl_minimax.kernels import obstacles
from jaxmarl_minimax.learners.schedules import Clock
from jaxmarl_minimax.sweeps.group import Group, Shared, stacked_shapes
from jaxmarl_minimax.sweeps.job import Job
from jaxmarl_minimax.sweeps.plan import Plan

BY_ROW = jax.P("rows")


class Programs(NamedTuple):
    """`prepare` takes a job. The others take what all rows share, what varies as `[row, ...]`,
    seeds or runs as `[row, seed, ...]`, and a tuple of any further arguments. `obstacles` are what
    keeps training off the fast path.
    """

    prepare: Callable[..., Any]
    init: Callable[..., Any]
    advance: Callable[..., Any]
    evaluate: Callable[..., Any]
    policies: Callable[..., Any]
    obstacles: list[str]


def compile_programs(group: Group, plan: Plan, mesh: Mesh, pool: Executor) -> Programs:
    """For one batch on each device of `mesh`. Each program compiles while the next is traced."""
    count = mesh.size * plan.rows
    rows = group.abstract_rows(count)
    seeds = jax.ShapeDtypeStruct((count, plan.width), np.uint32)
    runs, step = stacked_shapes(group.shapes.run, *seeds.shape), np.int32(0)
    # Hosts compile on their own, so none may wait for another to share in the tuning.
    options = {"xla_gpu_shard_autotuning": False} if jax.process_count() > 1 else None

    futures = {}
    for name, method, together, items, rest in [
        ("init", _init, plan.rows, seeds, ()),
        ("advance", _advance, plan.rows, runs, (Clock(step, step), step)),
        ("evaluate", _evaluate, plan.together, runs, ()),
        ("policies", _policies, plan.rows, runs, ()),
    ]:
        traced = _mapped(method, together, mesh).trace(*rows, items, rest)
        futures[name] = pool.submit(traced.lower().compile, options)
        if name == "advance":
            slow = obstacles(traced.jaxpr.jaxpr, mesh.devices.flat[0].platform)
    futures["prepare"] = pool.submit(group.preparation.lower().compile, options)
    return Programs(**{name: future.result() for name, future in futures.items()}, obstacles=slow)


def _init(job: Job, context: Any, seed: Array) -> Any:
    return job.init(context, jax.random.key(seed))


def _advance(job: Job, context: Any, run: Any, clock: Clock, stop: Array) -> Any:
    return job.advance(context, run, clock, stop)


def _evaluate(job: Job, context: Any, run: Any) -> tuple[Any, dict[str, Array]]:
    return job.evaluate(context, run)


def _policies(job: Job, context: Any, run: Any) -> dict[str, Array]:
    return job.policies(run)


def _each(function: Callable[[Any], Any], items: Any) -> Any:
    """`vmap`, which for a single item would only take time to trace."""
    if len(jax.tree.leaves(items)[0]) > 1:
        return jax.vmap(function)(items)
    result = function(jax.tree.map(lambda x: x[0], items))
    return jax.tree.map(lambda x: jnp.expand_dims(x, 0), result)


@functools.cache  # so that JAX finds what an earlier sweep compiled
def _mapped(method: Callable[..., Any], together: int, mesh: Mesh) -> Any:
    """`method` for every seed of every row, with `together` rows at a time on each device."""

    def program(shared: Shared, varied: list[Any], items: Any, rest: tuple[Any, ...]) -> Any:
        def on_row(row: tuple[list[Any], Any]) -> Any:
            job, context = shared.join(row[0])
            return _each(lambda item: method(job, context, item, *rest), row[1])

        if together == len(jax.tree.leaves(items)[0]):
            return _each(on_row, (varied, items))
        return lax.map(on_row, (varied, items), batch_size=together)

    program.__name__ = method.__name__
    specs = jax.P(), BY_ROW, BY_ROW, jax.P()
    # Devices never talk to each other, so a job need not say what varies between them.
    sharded = jax.shard_map(program, mesh=mesh, in_specs=specs, out_specs=BY_ROW, check_vma=False)
    return jax.jit(
        sharded if mesh.size > 1 else program,
        in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs),
        out_shardings=NamedSharding(mesh, BY_ROW),
        donate_argnums=2 if method in (_advance, _evaluate) else None,
        keep_unused=True,
    )
