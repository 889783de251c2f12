"""Many seeds of an experiment at each point of a grid, on all the hardware that there is."""

import contextlib
import itertools
import numbers
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import jax.numpy as jnp
import numpy as np

from jaxmarl_minimax import checks
from jaxmarl_minimax.sweeps import folder, room
from jaxmarl_minimax.sweeps.checkpoints import Checkpoints
from jaxmarl_minimax.sweeps.collector import Collector, result_shapes
from jaxmarl_minimax.sweeps.description import Description
from jaxmarl_minimax.sweeps.grid import Axes, Grid
from jaxmarl_minimax.sweeps.group import group_jobs
from jaxmarl_minimax.sweeps.hosts import Hosts
from jaxmarl_minimax.sweeps.job import Job
from jaxmarl_minimax.sweeps.plan import Hardware, Plan, make_plan
from jaxmarl_minimax.sweeps.progress import Progress
from jaxmarl_minimax.sweeps.result import Result, Timings, describe_machine
from jaxmarl_minimax.sweeps.runner import Stopwatch, Task
from jaxmarl_minimax.sweeps.workers import Workers
from jaxmarl_minimax.training import DEFAULT_POINTS, check_experiment, evaluation_steps


def sweep(
    experiment: Job,
    seeds: int | Sequence[int],
    steps: int,
    *,
    grid: Axes | None = None,
    points: int | Sequence[int] = DEFAULT_POINTS,
    batch_size: int | None = None,
    out: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60,
    progress: bool = True,
) -> Result:
    """Train many seeds. Seed k is the run that `train(jax.random.key(k), ...)` gives.

    Args:
        experiment: The game and its players.
        seeds: How many, counted from 0; or the seeds themselves.
        steps: Joint actions in each run.
        grid: For each path, such as `"learner.exploration"`, a list of values, or a dictionary of
            them by label. Every combination is run, on the same seeds.
        points: How many times to evaluate, evenly from step 0 to the end; or the steps themselves.
        batch_size: The most runs that a core or GPU takes at once. By default, what suits it.
        out: A folder for checkpoints and results. One that holds this very sweep is resumed, or
            loaded if it has finished. One that holds anything else is refused.
        checkpoint_seconds: How often a batch in training is saved to `out`.
        progress: Whether to show progress on standard error.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> experiment = jm.Experiment(jm.make("matching-pennies"))
        >>> result = sweep(experiment, seeds=8, steps=100, grid={"learner.exploration": [0.1, 1]})
        >>> result.metrics.exploitability.dims
        ('learner.exploration', 'seed', 'step')
    """
    check_experiment(experiment)
    stops, chosen = evaluation_steps(steps, points), _seed_numbers(seeds)
    checks.check_count("batch_size", 1 if batch_size is None else batch_size)
    checks.check_number("checkpoint_seconds", checkpoint_seconds, 0)
    hosts = Hosts()
    if out is None and hosts.count > 1:
        raise ValueError("a sweep on several hosts needs `out`, a folder that they all share")
    work = _Sweep(
        Grid.over(experiment, {} if grid is None else grid),
        chosen,
        stops,
        batch_size,
        hosts,
        out is not None,
    )

    if out is None:
        with hosts.stopping_together("stopped; there was no folder to save to"):
            return work.run(work.plans, None, progress)
    with hosts.stopping_together(f"stopped; the same sweep will carry on from {out}"):
        return work.run_in(Path(out), checkpoint_seconds, progress)


class _Sweep:
    """A sweep that is known to fit in memory."""

    def __init__(
        self,
        grid: Grid,
        seeds: Sequence[int],
        stops: np.ndarray,
        batch_size: int | None,
        hosts: Hosts,
        saved: bool,
    ) -> None:
        self.grid, self.stops, self.batch_size, self.hosts = grid, stops, batch_size, hosts
        self.hardware, self.tracing = Hardware.local(), Stopwatch()
        with self.tracing.running():
            self.groups = group_jobs(grid.jobs)
        self.shapes = result_shapes(self.groups, len(seeds), len(stops))
        room.check_results(*self.shapes, saved=saved)
        if taken := {"seed", "step", "finite", *self.shapes[0]} & set(grid.labels):
            raise ValueError(f"{taken.pop()} cannot be swept: the results use that name")

        self.seeds, steps = np.asarray(seeds, np.int32), int(stops[-1])
        spacing = max(steps // len(stops), 1)
        self.plans = [
            make_plan(group, len(seeds), spacing, batch_size, self.hardware, hosts.count)
            for group in self.groups
        ]
        self.description = Description.of(
            grid.jobs,
            seeds=self.seeds,
            steps=steps,
            points=stops.tolist(),
            grid=[[path, labels] for path, labels in grid.labels.items()],
            precision=jnp.result_type(float).name,
        )

    def run_in(self, out: Path, checkpoint_seconds: float, progress: bool) -> Result:
        """Begin, resume or load the sweep in a folder."""
        leading = self.hosts.rank == 0
        checkpoints = Checkpoints(out / folder.UNFINISHED, checkpoint_seconds)
        with contextlib.ExitStack() as held:
            with self.hosts.leader_first():
                held.enter_context(folder.claim(out, self.description, leading=leading))
                finished = folder.is_finished(out)
                plans = self.plans if finished else checkpoints.settle(self.plans, leading=leading)
                if leading and not finished:
                    room.check_disk(out, *self.shapes)
            if finished:
                return folder.load(out)
            if self.batch_size is not None and plans != self.plans:
                print(f"note: {out} keeps the batch size that it began with", file=sys.stderr)
            result = self.run(plans, checkpoints, progress)
            with self.hosts.leader_first():
                if leading:
                    folder.save(out, result)
        return result if leading else folder.load(out)

    def run(self, plans: list[Plan], checkpoints: Checkpoints | None, progress: bool) -> Result:
        """Train what is not done. On any host but the leader, the result has only its own share."""
        room.check_batches(self.groups, plans, self.hardware)
        firsts = itertools.accumulate((plan.batches for plan in plans), initial=0)
        tasks = [
            Task(*x, self.seeds, self.stops) for x in zip(self.groups, plans, firsts, strict=False)
        ]
        collector, hosts = Collector(self.grid, self.groups, self.seeds, self.stops), self.hosts

        def collect(task: Task, number: int) -> bool:
            batch = checkpoints.finished(task, number) if checkpoints else None
            if batch is not None:
                collector.add(task, number, batch)
            return batch is not None

        def lacking(task: Task, rank: int) -> list[int]:
            return [n for n in task.numbers if n % hosts.count == rank and not collect(task, n)]

        shown = Progress(progress and hosts.rank == 0)
        workers = Workers(self.hardware, hosts, checkpoints, shown, collector.add, self.tracing)
        with shown.bar:
            workers.run([(task, left) for task in tasks if (left := lacking(task, hosts.rank))])
        hosts.meet()
        for task, rank in (
            itertools.product(tasks, range(1, hosts.count)) if hosts.rank == 0 else ()
        ):
            if lacking(task, rank):
                raise FileNotFoundError(
                    f"host {rank}'s batches are not in the folder that host 0 sees"
                )

        training, evaluating = sum(collector.seconds.values(), np.zeros(2)).tolist()
        updates_per_step = sum(len(x.points) * x.job.updates_per_step for x in self.groups)
        timings = Timings(
            compile_seconds=workers.compiling.seconds,
            train_seconds=training,
            evaluate_seconds=evaluating + workers.preparing.seconds,
            updates=len(self.seeds) * int(self.stops[-1]) * updates_per_step,
        )
        machine = describe_machine(self.hardware.devices * self.hardware.threads)
        return Result(
            collector.metrics(),
            collector.policies(),
            collector.finite(),
            timings,
            machine,
            self.description,
            collector.shapes(),
        )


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
