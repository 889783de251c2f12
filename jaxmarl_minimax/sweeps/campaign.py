"""Training a sweep's seeds: plan the batches, take up those that were saved, and run the rest."""

import dataclasses
import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jaxmarl_minimax.core.digests import Identity, digest_text, identify
from jaxmarl_minimax.core.memory import size_in_bytes
from jaxmarl_minimax.core.progress import Progress
from jaxmarl_minimax.results.description import Description, describe
from jaxmarl_minimax.results.result import Result, Timings, describe_machine
from jaxmarl_minimax.sweeps import resources
from jaxmarl_minimax.sweeps.checkpoints import Checkpoints
from jaxmarl_minimax.sweeps.collector import Collector
from jaxmarl_minimax.sweeps.grid import Grid
from jaxmarl_minimax.sweeps.group import group_jobs
from jaxmarl_minimax.sweeps.hosts import Hosts
from jaxmarl_minimax.sweeps.layout import Layout
from jaxmarl_minimax.sweeps.plan import Hardware, Plan, make_plan
from jaxmarl_minimax.sweeps.runner import Stopwatch, Task
from jaxmarl_minimax.sweeps.warm_start import WarmStart
from jaxmarl_minimax.sweeps.workers import Callback, Workers

MOST_TABLE_BYTES = 256 * 10**6  # kept without being asked for

Seeds = Int[np.ndarray, "N"]


@dataclasses.dataclass
class Campaign:
    """All of a sweep but its seeds and its folder. Making one compiles nothing."""

    grid: Grid
    eval_steps: Int[np.ndarray, "P"]
    warm_start: WarmStart | None
    batch_size: int | None
    keep_tables: bool | None
    callback: Callback | None
    hosts: Hosts
    progress: Progress
    compiling: Stopwatch

    def __post_init__(self) -> None:
        self._hardware = Hardware.local()
        with self.compiling.running():
            self._groups = group_jobs(self.grid.jobs, self.warm_start)
        self.layout = Layout(self.grid.labels, self._groups, len(self.eval_steps))

    @functools.cached_property
    def identity(self) -> Identity:
        """Of the programs of one run, and the numbers that each point gives them."""
        with self.compiling.running():
            traced = identify(program for group in self._groups for program in group.trace())
            inputs = [group.digest() for group in self._groups]
        return traced._replace(digest=digest_text([traced.digest, *inputs]))

    def describe(self, seeds: Seeds) -> Description:
        arguments: dict[str, object] = {"seeds": seeds}
        if self.warm_start:
            arguments["init"] = self.warm_start.has(seeds) and self.warm_start.digest(seeds)
        return dataclasses.replace(self._settings, sweep=describe(arguments) | self._settings.sweep)

    def keeps_tables(self, seeds: int) -> bool:
        size = size_in_bytes(self.layout.shapes(seeds, tables=True).tables)
        return size <= MOST_TABLE_BYTES if self.keep_tables is None else self.keep_tables

    def plans(self, seeds: int) -> list[Plan]:
        spacing = max(int(self.eval_steps[-1]) // len(self.eval_steps), 1)
        return [
            make_plan(group, seeds, spacing, self.batch_size, self._hardware, self.hosts.count)
            for group in self._groups
        ]

    def train(
        self, seeds: Seeds, plans: list[Plan], checkpoints: Checkpoints | None, *, tables: bool
    ) -> Result:
        """On any host but the leader, the result holds only that host's share."""
        resources.check_batches(self._groups, plans, self._hardware)
        hosts, tasks, first = self.hosts, [], 0
        for group, plan in zip(self._groups, plans, strict=True):
            tasks.append(Task(group, plan, first, seeds, self.eval_steps, tables))
            first += plan.batches
        collector = Collector(self.layout, seeds, self.eval_steps, tables=tables)

        def collect_saved(rank: int) -> list[tuple[Task, list[int]]]:
            """Collect the batches that a host has finished, and return those that it has not."""
            lacking: list[tuple[Task, list[int]]] = [(task, []) for task in tasks]
            for task, numbers in lacking:
                for number in (n for n in task.numbers if n % hosts.count == rank):
                    if checkpoints and (batch := checkpoints.finished(task, number)):
                        collector.add(task, number, batch)
                    else:
                        numbers.append(number)
            return [(task, numbers) for task, numbers in lacking if numbers]

        workers = Workers(
            self._hardware,
            hosts,
            checkpoints,
            self.progress,
            collector,
            self.callback,
            self.compiling,
        )
        with self.progress.displayed():
            workers.run(collect_saved(hosts.rank))
        hosts.meet()
        for rank in range(1, hosts.count):
            if hosts.rank == 0 and collect_saved(rank):
                raise FileNotFoundError(f"host 0 cannot find all the batches of host {rank}")
        return self._result(seeds, collector, workers.preparing.seconds)

    @functools.cached_property
    def _settings(self) -> Description:
        labels = self.grid.labels
        return Description.of(
            self.grid.jobs,
            steps=int(self.eval_steps[-1]),
            points=self.eval_steps,
            grid=[[path, values] for path, values in labels.paths.items()],
            precision=jnp.result_type(float).name,
            **({} if labels.listed is None else {"listed": labels.listed}),
        )

    def _result(self, seeds: Seeds, collector: Collector, preparing_seconds: float) -> Result:
        training, evaluating = sum(collector.seconds.values(), np.zeros(2)).tolist()
        updates_per_step = sum(len(x.points) * x.job.updates_per_step for x in self._groups)
        timings = Timings(
            compile_seconds=self.compiling.seconds,
            train_seconds=training,
            evaluate_seconds=evaluating + preparing_seconds,
            updates=round(len(seeds) * int(self.eval_steps[-1]) * updates_per_step),
        )
        return Result(
            metrics=collector.metrics(),
            policies=collector.policies(),
            tables=collector.tables(),
            finite=collector.finite(),
            timings=timings,
            machine=describe_machine(self._hardware.devices * self._hardware.threads),
            description=self.describe(seeds),
            shapes=self.layout.unpadded(),
        )
