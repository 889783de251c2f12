"""Running this host's batches on its threads, saving them as they go."""

import dataclasses
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

import jax
import numpy as np
from jax.sharding import Mesh

from jaxmarl_minimax.core.job import Job
from jaxmarl_minimax.sweeps.hosts import POLL_SECONDS, Hosts
from jaxmarl_minimax.sweeps.plan import Hardware
from jaxmarl_minimax.sweeps.programs import BY_ROW, compile_programs
from jaxmarl_minimax.sweeps.progress import Progress
from jaxmarl_minimax.sweeps.runner import Batch, Pack, Runner, Stopwatch, Task

if TYPE_CHECKING:
    from jaxmarl_minimax.sweeps.checkpoints import Checkpoints


@dataclasses.dataclass
class Workers:
    """`deliver` is given each finished batch. Without `checkpoints`, nothing is saved."""

    hardware: Hardware
    hosts: Hosts
    checkpoints: "Checkpoints | None"
    progress: Progress
    deliver: Callable[[Task, int, Batch], None]
    compiling: Stopwatch = dataclasses.field(default_factory=Stopwatch)
    preparing: Stopwatch = dataclasses.field(default_factory=Stopwatch)
    _busy: set[int] = dataclasses.field(default_factory=set)

    def run(self, waiting: Sequence[tuple[Task, list[int]]]) -> None:
        """Finish these batches of these tasks; or if told to stop, save them and raise."""
        packs = []
        for task, numbers in waiting:
            runner = self._runner(task, min(len(self.hardware.devices), len(numbers)))
            size = runner.mesh.size
            packs += [(runner, numbers[i : i + size]) for i in range(0, len(numbers), size)]
        self.progress.begin(sum(len(numbers) * int(task.stops[-1]) for task, numbers in waiting))
        queue, x64 = iter(packs), jax.enable_x64.value

        def work() -> None:
            self._busy.add(threading.get_ident())
            # The caller's choice of precision holds only on its own thread.
            with self.hosts.failing_together(), jax.enable_x64(x64):
                for runner, numbers in queue:
                    self._resume(runner, numbers)
            self._busy.remove(threading.get_ident())

        with ThreadPoolExecutor(self.hardware.threads) as pool, self.hosts.failing_together():
            futures = [pool.submit(work) for _ in range(self.hardware.threads)]
            while wait(futures, POLL_SECONDS).not_done:
                self.hosts.listen()
                self.progress.log()
        # A failure to save matters more than whatever asked for the save.
        for future in sorted(futures, key=lambda x: x.exception() is self.hosts.reason):
            future.result()

    def _runner(self, task: Task, devices: int) -> Runner:
        mesh = Mesh(np.array(self.hardware.devices[:devices]), tuple(BY_ROW))
        self.hosts.check()
        with self.compiling.running(), ThreadPoolExecutor() as pool:
            programs = compile_programs(task.group, task.plan, mesh, pool)
        for obstacle in programs.obstacles if not self.hosts.rank else ():
            print(f"note: training is off the fast path, because of {obstacle}", file=sys.stderr)

        def prepare(job: Job) -> object:
            self.hosts.check()
            return programs.prepare(job)

        with self.preparing.running():
            task.group.prepare(prepare)
        return Runner(task, programs, mesh)

    def _resume(self, runner: Runner, numbers: list[int]) -> None:
        """Batches that were saved at different steps take turns."""
        self.hosts.check()
        by_step: dict[int, dict[int, Batch | None]] = {}
        for number in numbers:
            batch = self.checkpoints.restore(runner.task, number) if self.checkpoints else None
            by_step.setdefault(int(batch.step) if batch else 0, {})[number] = batch
        while by_step:
            self._train(runner.task, Pack(runner, by_step.popitem()[1]))

    def _train(self, task: Task, pack: Pack) -> None:
        checkpoints, reported, saved_at, saving = self.checkpoints, 0, time.monotonic(), Stopwatch()
        while not pack.finished:
            reason, waited = self.hosts.reason, time.monotonic() - saved_at
            if checkpoints and (reason or waited >= checkpoints.interval(saving.seconds)):
                with (saving := Stopwatch()).running():
                    for number, batch in pack.batches() if pack.step else ():
                        checkpoints.save(number, batch)
                saved_at = time.monotonic()
            if reason:
                raise reason
            seconds = pack.take_stride()
            # Threads and hosts overlap, so each is charged its share of the wall time.
            pack.seconds += seconds / len(self._busy) / min(self.hosts.count, task.plan.batches)
            self.progress.advance((pack.step - reported) * len(pack.numbers))
            reported = pack.step
        for number, batch in pack.batches():
            if checkpoints:
                checkpoints.finish(number, batch)
            self.deliver(task, number, batch)
