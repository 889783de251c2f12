"""Many seeds of one experiment, on every core or GPU of this machine."""

import numbers
import os
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import jax
import numpy as np
import rich.console
import rich.progress
import xarray
from jaxtyping import Int

from jaxmarl_minimax import checks
from jaxmarl_minimax.sweeps import folder
from jaxmarl_minimax.sweeps.job import Job
from jaxmarl_minimax.sweeps.plan import Plan, check_room, make_plan, size_in_bytes
from jaxmarl_minimax.sweeps.result import Result, Timings, describe_machine
from jaxmarl_minimax.sweeps.runner import Runner, Stopwatch, prepare
from jaxmarl_minimax.sweeps.settings import describe
from jaxmarl_minimax.training import DEFAULT_POINTS, check_experiment, evaluation_steps


def sweep(
    experiment: Job,
    seeds: int | Sequence[int],
    steps: int,
    *,
    points: int | Sequence[int] = DEFAULT_POINTS,
    batch_size: int | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Result:
    """Train many seeds. Seed k is the run that `train(jax.random.key(k), ...)` gives.

    Args:
        experiment: The game and its players.
        seeds: How many, counted from 0; or the seeds themselves.
        steps: Joint actions in each run.
        points: How many times to evaluate, evenly from step 0 to the end; or the steps themselves.
        batch_size: Seeds that a core or GPU takes at once. By default, what suits the device.
        out: A folder for the results. One that holds this very sweep is loaded instead, and one
            that holds anything else is refused.
        progress: Whether to show a progress bar on standard error.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> result = sweep(jm.Experiment(jm.make("matching-pennies")), seeds=8, steps=100)
        >>> result.metrics.exploitability.dims
        ('seed', 'step')
    """
    check_experiment(experiment)
    stops, chosen = evaluation_steps(steps, points), _seed_numbers(seeds)
    if batch_size is not None:
        checks.check_count("batch_size", batch_size)
    with (tracing := Stopwatch()).running():
        context = prepare.eval_shape(experiment)
        run, point, policies = _shapes.eval_shape(experiment, context)
    check_room(len(chosen), len(stops) * size_in_bytes(point) + size_in_bytes(policies))

    seed_array = np.asarray(chosen, np.int32)
    settings = describe(experiment) | describe({"seeds": seed_array, "points": stops})
    settings["steps"] = int(steps)
    if out is not None and folder.claim(Path(out), settings):
        return folder.load(out)

    plan = make_plan(len(chosen), max(steps // len(stops), 1), run, context, batch_size)
    curves = {
        name: np.empty((len(chosen), len(stops), *x.shape), x.dtype) for name, x in point.items()
    }
    kept = {name: np.empty((len(chosen), *x.shape), x.dtype) for name, x in policies.items()}
    timings = _run_batches(experiment, seed_array, stops, plan, curves, kept, progress)
    timings.compile_seconds += tracing.seconds
    axes = {name: ("seed", "step", *experiment.axes.get(name, ())) for name in curves}
    metrics = xarray.Dataset(
        {name: (axes[name], values) for name, values in curves.items()},
        coords={"seed": seed_array, "step": stops},
    )
    result = Result(metrics, kept, settings, timings, describe_machine(plan.workers))
    if out is not None:
        folder.save(Path(out), result)
    return result


@jax.jit
def _shapes(job: Job, context: Any) -> tuple[Any, Any, Any]:
    run = job.init(context, jax.random.key(0))
    return run, job.evaluate(context, run)[1], job.policies(run)


def _seed_numbers(seeds: int | Sequence[int]) -> Sequence[int]:
    if np.ndim(seeds) == 0:
        checks.check_count("seeds", seeds)
        return range(seeds)  # type: ignore[arg-type]
    chosen = np.asarray(seeds)
    if chosen.ndim != 1 or chosen.size == 0 or not issubclass(chosen.dtype.type, numbers.Integral):
        raise ValueError("seeds must be a count, or a list of one or more whole numbers")
    valid = (chosen >= 0) & (chosen <= checks.LARGEST_COUNT)
    checks.check_each("seeds", chosen, valid, f"seeds run from 0 to {checks.LARGEST_COUNT:,}")
    first = np.isin(np.arange(len(chosen)), np.unique(chosen, return_index=True)[1])
    checks.check_each("seeds", chosen, first, "each seed may appear only once")
    return chosen.tolist()


def _run_batches(
    job: Job,
    seeds: Int[np.ndarray, "N"],
    stops: Int[np.ndarray, "P"],
    plan: Plan,
    curves: dict[str, np.ndarray],
    policies: dict[str, np.ndarray],
    show_progress: bool,
) -> Timings:
    """Fill in `curves` and `policies`, with one thread for each of the plan's workers."""
    waiting, stopped = iter(range(0, len(seeds), plan.batch_size)), threading.Event()
    bar = rich.progress.Progress(
        console=rich.console.Console(stderr=True), disable=not show_progress
    )
    task = bar.add_task("compiling", total=plan.batches * int(stops[-1]), start=False)

    def report(steps: int) -> None:
        if stopped.is_set():
            raise CancelledError
        bar.advance(task, steps)

    def work(runner: Runner) -> tuple[float, float]:
        training = evaluating = 0.0
        for first in waiting:
            rows = slice(first, first + plan.batch_size)
            # The last batch is filled out with repeats, so that one program serves them all.
            batch = runner.run(np.resize(seeds[rows], plan.batch_size).astype(np.uint32), report)
            for whole, part in ((curves, batch.metrics), (policies, batch.policies)):
                for name, values in part.items():
                    whole[name][rows] = values[: len(seeds[rows])]
            training += batch.train_seconds
            evaluating += batch.evaluate_seconds
        return training, evaluating

    with bar, ThreadPoolExecutor(len(plan.workers)) as pool:
        runners = {device: Runner(job, stops, plan, device) for device in set(plan.workers)}
        bar.update(task, description="training")
        bar.start_task(task)
        try:
            with (wall := Stopwatch()).running():
                futures = [pool.submit(work, runners[device]) for device in plan.workers]
                busy = np.sum([future.result() for future in as_completed(futures)], 0)
        finally:
            stopped.set()

    # Workers overlap, so the wall time is divided as their own time was.
    training, evaluating = (wall.seconds * busy / busy.sum()).tolist()
    return Timings(
        compile_seconds=sum(runner.compiling.seconds for runner in runners.values()),
        train_seconds=training,
        evaluate_seconds=evaluating + sum(runner.preparing.seconds for runner in runners.values()),
        updates=len(seeds) * int(stops[-1]) * job.updates_per_step,
    )
