"""Running this host's batches on its threads, saving them as they go."""

import contextlib
import dataclasses
import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import xarray
from jax.sharding import Mesh

from jaxmarl_minimax.core.job import Job
from jaxmarl_minimax.core.progress import Progress
from jaxmarl_minimax.sweeps.checkpoints import Checkpoints
from jaxmarl_minimax.sweeps.collector import Collector
from jaxmarl_minimax.sweeps.hosts import POLL_SECONDS, Hosts
from jaxmarl_minimax.sweeps.plan import Hardware
from jaxmarl_minimax.sweeps.programs import BY_ROW, compile_programs
from jaxmarl_minimax.sweeps.runner import Batch, Pack, Runner, Stopwatch, Task

Callback = Callable[[xarray.Dataset], object]


@dataclasses.dataclass
class Workers:
    """Without `checkpoints`, nothing is saved. `callback` is called on the caller's own thread."""

    hardware: Hardware
    hosts: Hosts
    checkpoints: Checkpoints | None
    progress: Progress
    collector: Collector
    callback: Callback | None
    compiling: Stopwatch
    preparing: Stopwatch = dataclasses.field(default_factory=Stopwatch)
    _busy: set[int] = dataclasses.field(default_factory=set)
    # A batch to report and its worker's signal to go on; or None, when a worker has ended.
    _inbox: queue.SimpleQueue[tuple[Task, int, threading.Event] | None] = dataclasses.field(
        default_factory=queue.SimpleQueue
    )

    def run(self, waiting: Sequence[tuple[Task, list[int]]]) -> None:
        """Finish these batches of these tasks; or if told to stop, save them and raise."""
        packs = []
        for task, numbers in waiting:
            runner = self._runner(task, min(len(self.hardware.devices), len(numbers)))
            size = runner.mesh.size
            packs += [(runner, numbers[i : i + size]) for i in range(0, len(numbers), size)]
        self.progress.begin(
            sum(len(numbers) * int(task.eval_steps[-1]) for task, numbers in waiting)
        )
        remaining, x64 = iter(packs), jax.enable_x64.value

        def work() -> None:
            self._busy.add(threading.get_ident())
            # The caller's choice of precision holds only on its own thread.
            with self.hosts.failing_together(), jax.enable_x64(x64):
                for runner, numbers in remaining:
                    self._resume(runner, numbers)
            self._busy.remove(threading.get_ident())

        with ThreadPoolExecutor(self.hardware.threads) as pool, self.hosts.failing_together():
            futures = [pool.submit(work) for _ in range(self.hardware.threads)]
            for future in futures:
                future.add_done_callback(lambda _: self._inbox.put(None))
            while not (all(x.done() for x in futures) and self._inbox.empty()):
                self._report_next()
                self.hosts.listen()
                self.progress.log()
        # A failure to save matters more than whatever asked for the save.
        for future in sorted(futures, key=lambda x: x.exception() is self.hosts.reason):
            future.result()

    def _report_next(self) -> None:
        waiting = None
        with contextlib.suppress(queue.Empty):
            waiting = self._inbox.get(timeout=POLL_SECONDS)
        if waiting and self.callback:
            task, number, reported = waiting
            for curves in self.collector.curves_of(task, number):
                self.callback(curves)
            reported.set()

    def _runner(self, task: Task, devices: int) -> Runner:
        mesh = Mesh(np.array(self.hardware.devices[:devices]), tuple(BY_ROW))
        self.hosts.check()
        with self.compiling.running(), ThreadPoolExecutor() as pool:
            programs = compile_programs(task.group, task.plan, mesh, pool, tables=task.keeps_tables)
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
            self.collector.add(task, number, batch)
        for number in pack.numbers if self.callback else ():
            self._inbox.put((task, number, done := threading.Event()))
            while not (self.hosts.reason or done.wait(POLL_SECONDS)):
                pass
