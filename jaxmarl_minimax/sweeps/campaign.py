"""A sweep from start to finish: plan it, take up what was saved, train the rest, and gather it."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jaxmarl_minimax.results import folder
from jaxmarl_minimax.results.description import Description
from jaxmarl_minimax.results.failures import FAILED
from jaxmarl_minimax.results.result import Result, Timings, describe_machine
from jaxmarl_minimax.sweeps import resources
from jaxmarl_minimax.sweeps.collector import Collector, result_shapes
from jaxmarl_minimax.sweeps.grid import Grid
from jaxmarl_minimax.sweeps.group import group_jobs
from jaxmarl_minimax.sweeps.hosts import Hosts
from jaxmarl_minimax.sweeps.plan import Hardware, Plan, make_plan
from jaxmarl_minimax.sweeps.progress import Progress
from jaxmarl_minimax.sweeps.runner import Stopwatch, Task
from jaxmarl_minimax.sweeps.workers import Workers

if TYPE_CHECKING:
    from jaxmarl_minimax.sweeps.checkpoints import Checkpoints


class Campaign:
    """Making one compiles nothing, and refuses results that would not fit in memory."""

    def __init__(
        self,
        grid: Grid,
        seeds: Sequence[int],
        stops: Int[np.ndarray, "P"],
        batch_size: int | None,
        hosts: Hosts,
        progress: Progress,
    ) -> None:
        self._grid, self._stops, self._batch_size = grid, stops, batch_size
        self._hosts, self._progress, self._hardware = hosts, progress, Hardware.local()
        with (tracing := Stopwatch()).running():
            self._groups = group_jobs(grid.jobs)
        self._tracing_seconds = tracing.seconds
        self._shapes = curves, _ = result_shapes(self._groups, len(seeds), len(stops))
        resources.check_results(*self._shapes)
        reserved = {"seed", "step", "finite", FAILED}
        if taken := reserved & set(curves):
            raise ValueError(f"a metric cannot be called {taken.pop()}: the results use that name")
        if taken := {*reserved, *curves} & set(grid.labels):
            raise ValueError(f"{taken.pop()} cannot be swept: the results use that name")

        self._seeds, steps = np.asarray(seeds, np.int32), int(stops[-1])
        spacing = max(steps // len(stops), 1)
        self._plans = [
            make_plan(group, len(seeds), spacing, batch_size, self._hardware, hosts.count)
            for group in self._groups
        ]
        self._description = Description.of(
            grid.jobs,
            seeds=self._seeds,
            steps=steps,
            points=stops,
            grid=[[path, labels] for path, labels in grid.labels.items()],
            precision=jnp.result_type(float).name,
        )

    def run(self) -> Result:
        return self._train(self._plans, None)

    def run_in(self, out: Path, checkpoint_seconds: float | None) -> Result:
        """Begin, resume or load the sweep in a folder."""
        from jaxmarl_minimax.sweeps.checkpoints import Checkpoints  # Orbax is slow to import

        hosts, leading = self._hosts, self._hosts.rank == 0
        checkpoints = Checkpoints(out / folder.UNFINISHED, checkpoint_seconds)
        with contextlib.ExitStack() as held:
            with hosts.leader_first():
                if leading and not folder.is_finished(out):
                    resources.check_saving(out, *self._shapes)
                held.enter_context(folder.claim(out, self._description, leading=leading))
                if folder.is_finished(out):
                    return folder.read(out)
                plans = checkpoints.settle(self._plans, leading=leading)
            if self._batch_size is not None and plans != self._plans:
                print(f"note: {out} keeps the batch size that it began with", file=sys.stderr)
            result = self._train(plans, checkpoints)
            with hosts.leader_first():
                if leading:
                    folder.save(out, result)
        return result if leading else folder.read(out)

    def _train(self, plans: list[Plan], checkpoints: "Checkpoints | None") -> Result:
        """On any host but the leader, the result holds only that host's share."""
        resources.check_batches(self._groups, plans, self._hardware)
        hosts, tasks, first = self._hosts, [], 0
        for group, plan in zip(self._groups, plans, strict=True):
            tasks.append(Task(group, plan, first, self._seeds, self._stops))
            first += plan.batches
        collector = Collector(self._grid, self._groups, self._seeds, self._stops)

        def take_up(rank: int) -> list[tuple[Task, list[int]]]:
            """Collect the batches that a host has finished, and return those that it has not."""
            lacking: list[tuple[Task, list[int]]] = [(task, []) for task in tasks]
            for task, numbers in lacking:
                for number in (n for n in task.numbers if n % hosts.count == rank):
                    if checkpoints and (batch := checkpoints.finished(task, number)):
                        collector.add(task, number, batch)
                    else:
                        numbers.append(number)
            return [(task, numbers) for task, numbers in lacking if numbers]

        workers = Workers(self._hardware, hosts, checkpoints, self._progress, collector.add)
        with self._progress.bar:
            workers.run(take_up(hosts.rank))
        hosts.meet()
        for rank in range(1, hosts.count):
            if hosts.rank == 0 and take_up(rank):
                raise FileNotFoundError(f"host 0 cannot find all the batches of host {rank}")
        return self._result(collector, workers)

    def _result(self, collector: Collector, workers: Workers) -> Result:
        training, evaluating = sum(collector.seconds.values(), np.zeros(2)).tolist()
        updates_per_step = sum(len(x.points) * x.job.updates_per_step for x in self._groups)
        timings = Timings(
            compile_seconds=self._tracing_seconds + workers.compiling.seconds,
            train_seconds=training,
            evaluate_seconds=evaluating + workers.preparing.seconds,
            updates=len(self._seeds) * int(self._stops[-1]) * updates_per_step,
        )
        return Result(
            metrics=collector.metrics(),
            policies=collector.policies(),
            finite=collector.finite(),
            timings=timings,
            machine=describe_machine(self._hardware.devices * self._hardware.threads),
            description=self._description,
            shapes=collector.shapes(),
        )
