"""Running one batch of seeds on one device, as a host loop over compiled calls."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jaxtyping import Int, UInt32

from jaxmarl_minimax.learners.schedules import Clock
from jaxmarl_minimax.sweeps.job import Job
from jaxmarl_minimax.sweeps.plan import Plan

_SECONDS_PER_CALL = 0.25  # how long progress and Ctrl-C may have to wait
_FIRST_STRIDE = 256


@dataclasses.dataclass
class Stopwatch:
    seconds: float = 0.0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start


@dataclasses.dataclass
class BatchResult:
    """Metrics as `[seed, point, ...]`, policies as `[seed, ...]`, and the time that they took."""

    metrics: dict[str, np.ndarray]
    policies: dict[str, np.ndarray]
    train_seconds: float
    evaluate_seconds: float


class Runner:
    """A job compiled for one device. Several threads may run batches through it at once."""

    def __init__(self, job: Job, stops: Int[np.ndarray, "P"], plan: Plan, device: Any) -> None:
        self._stops = stops
        self._stride = _FIRST_STRIDE
        self._job = job = jax.device_put(job, device)
        self.compiling, self.preparing = Stopwatch(), Stopwatch()
        with self.compiling.running():
            seeds, step = np.zeros(plan.batch_size, np.uint32), np.int32(0)
            context = prepare.eval_shape(job)
            runs = _init.eval_shape(job, context, seeds)
            lowered = [
                prepare.lower(job),
                _init.lower(job, context, seeds),
                _advance.lower(job, context, runs, Clock(step, step), step),
                _evaluate.lower(job, context, runs, plan.groups),
                _policies.lower(job, runs),
            ]
            with ThreadPoolExecutor() as pool:
                compiled = list(pool.map(lambda program: program.compile(), lowered))
        prepared, self._init, self._advance, self._evaluate, self._policies = compiled
        with self.preparing.running():
            self._context = jax.block_until_ready(prepared(job))

    def run(self, seeds: UInt32[np.ndarray, "N"], report: Callable[[int], None]) -> BatchResult:
        """Train a batch. `report` is told the steps of each call, and may raise to stop it."""
        job, context = self._job, self._context
        training, evaluating = Stopwatch(), Stopwatch()
        with training.running():
            runs = jax.block_until_ready(self._init(job, context, seeds))
        step, points = 0, []
        for stop in self._stops.tolist():
            with training.running():
                runs = self._play(runs, step, stop, report)
            with evaluating.running():
                runs, metrics = self._evaluate(job, context, runs)
                points.append(jax.device_get(metrics))
            step = stop
        with evaluating.running():
            curves = jax.tree.map(lambda *values: np.stack(values, 1), *points)
            policies = jax.device_get(self._policies(job, runs))
        return BatchResult(curves, policies, training.seconds, evaluating.seconds)

    def _play(self, runs: Any, step: int, stop: int, report: Callable[[int], None]) -> Any:
        while step < stop:
            stride = min(self._stride, stop - step)
            clock, call = Clock(np.int32(step), self._stops[-1]), Stopwatch()
            with call.running():
                runs = self._advance(self._job, self._context, runs, clock, np.int32(step + stride))
                jax.block_until_ready(runs)
            # A call also costs time in proportion to the tables, so strides only ever grow.
            self._stride = max(self._stride, int(stride * _SECONDS_PER_CALL / call.seconds))
            step += stride
            report(stride)
        return runs


@jax.jit
def prepare(job: Job) -> Any:
    return job.prepare()


@jax.jit
def _init(job: Job, context: Any, seeds: UInt32[Array, "N"]) -> Any:
    return jax.vmap(lambda seed: job.init(context, jax.random.key(seed)))(seeds)


@functools.partial(jax.jit, donate_argnames="runs")
def _advance(job: Job, context: Any, runs: Any, clock: Clock, stop: Array) -> Any:
    return jax.vmap(lambda run: job.advance(context, run, clock, stop))(runs)


@functools.partial(jax.jit, static_argnames="groups", donate_argnames="runs")
def _evaluate(job: Job, context: Any, runs: Any, groups: int) -> tuple[Any, dict[str, Array]]:
    grouped = jax.tree.map(lambda x: x.reshape(groups, -1, *x.shape[1:]), runs)
    results = lax.map(jax.vmap(lambda run: job.evaluate(context, run)), grouped)
    return jax.tree.map(lambda x: lax.collapse(x, 0, 2), results)


@jax.jit
def _policies(job: Job, runs: Any) -> dict[str, Array]:
    return jax.vmap(job.policies)(runs)
