"""The stages of one run, as the functions that a sweep traces, maps and compiles."""

import jax
from jax import Array
from jaxtyping import Int, PyTree, UInt32

from jaxmarl_minimax.core.job import Job
from jaxmarl_minimax.core.schedules import Clock

Arrays = dict[str, Array]


def prepare(job: Job) -> PyTree:
    return job.prepare()


def init(job: Job, context: PyTree, origin: tuple[UInt32[Array, ""], Arrays | None]) -> PyTree:
    seed, start = origin
    return job.init(context, jax.random.key(seed), start)


def advance(job: Job, context: PyTree, run: PyTree, clock: Clock, stop: Int[Array, ""]) -> PyTree:
    return job.advance(context, run, clock, stop)


def evaluate(job: Job, context: PyTree, run: PyTree) -> tuple[PyTree, Arrays]:
    return job.evaluate(context, run)


def policies(job: Job, context: PyTree, run: PyTree) -> tuple[Arrays, Arrays]:
    return job.policies(run), {}


def policies_and_tables(job: Job, context: PyTree, run: PyTree) -> tuple[Arrays, Arrays]:
    return job.policies(run), job.tables(run)
