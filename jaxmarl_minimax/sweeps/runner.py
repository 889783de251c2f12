"""Training batches, one to a device, as a host loop over compiled calls."""

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Float, Int, PyTree

from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.sweeps.group import Group, stacked_shapes
from jaxmarl_minimax.sweeps.plan import Plan
from jaxmarl_minimax.sweeps.programs import BY_ROW, Programs

_SECONDS_PER_CALL = 0.25  # how long progress and Ctrl-C may have to wait
_CALLS_WORTH = 5  # a call should last this many times its fixed cost


class Batch(NamedTuple):
    """A batch on the host. Its arrays lead with `[row, seed]`.

    Attributes:
        seconds: Its share of the wall time so far, in training and in evaluation.
        curves: Its metrics, filled in for every evaluation up to `step`.
        kept: Its runs, or once it has finished only their policies and tables.
    """

    step: Int[np.ndarray, ""]
    seconds: Float[np.ndarray, "2"]
    curves: dict[str, np.ndarray]
    kept: PyTree


@dataclasses.dataclass(frozen=True)
class Task:
    """A group's share of a sweep. Its batches are numbered from `first`."""

    group: Group
    plan: Plan
    first: int
    seeds: Int[np.ndarray, "N"]
    eval_steps: Int[np.ndarray, "P"]
    keeps_tables: bool

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + self.plan.batches)

    def places(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        return self.plan.places(number - self.first)

    def batch_shapes(self, *, finished: bool) -> Batch:
        shapes, lengths = self.group.shapes, (self.plan.rows, self.plan.width)
        kept = shapes.policies, shapes.tables if self.keeps_tables else {}
        return Batch(
            np.zeros((), np.int32),
            np.zeros(2),
            stacked_shapes(shapes.metrics, *lengths, len(self.eval_steps)),
            stacked_shapes(kept if finished else shapes.run, *lengths),
        )


@dataclasses.dataclass
class Stopwatch:
    seconds: float = 0.0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start


@dataclasses.dataclass
class Pace:
    """How many steps to take in one call."""

    stride: int = 1
    quickest: float = math.inf

    def note(self, steps: int, seconds: float) -> None:
        # The quickest call shows the fixed cost, which grows with the tables.
        self.quickest = min(self.quickest, seconds)
        wanted = max(_SECONDS_PER_CALL, _CALLS_WORTH * self.quickest)
        if steps == self.stride or seconds > wanted:
            self.stride = max(int(steps * wanted / seconds), 1)


class Runner:
    """A prepared task on a mesh of devices. Several threads may use it at once."""

    def __init__(self, task: Task, programs: Programs, mesh: Mesh) -> None:
        self.task, self.programs, self.mesh, self.pace = task, programs, mesh, Pace()
        self.shared = jax.device_put(task.group.shared(), NamedSharding(mesh, jax.P()))


class Pack:
    """Batches in training: one on each device, all at the same step."""

    def __init__(self, runner: Runner, batches: dict[int, Batch | None]) -> None:
        """Each batch goes on from where it is, or begins if it is None."""
        self._runner, self.numbers = runner, list(batches)
        task, by_row = runner.task, NamedSharding(runner.mesh, BY_ROW)
        # A spare device repeats the last batch, so that one program serves every pack.
        padded = self.numbers + self.numbers[-1:] * (runner.mesh.size - len(batches))
        points, seeds = _joined([task.places(number) for number in padded])
        self._rows = runner.shared, jax.device_put(task.group.varied(points), by_row)

        begun = [batch for number in padded if (batch := batches[number]) is not None]
        self.seconds = np.zeros(2)
        if begun:
            self.step = int(begun[0].step)
            self.seconds += sum(batch.seconds for batch in begun[: len(batches)])
            self._curves, runs = _joined([(batch.curves, batch.kept) for batch in begun])
            self._runs = jax.device_put(runs, by_row)
        else:
            shapes = stacked_shapes(task.group.shapes.metrics, *seeds.shape, len(task.eval_steps))
            self._curves = {name: np.zeros(x.shape, x.dtype) for name, x in shapes.items()}
            warm, chosen = task.group.warm_start, task.seeds[seeds]
            starts = warm and warm.take(task.group.points[points], chosen)
            self._origins = jax.device_put((chosen.astype(np.uint32), starts), by_row)
            self.step, self._runs = 0, None

    @property
    def finished(self) -> bool:
        return self.step == self._runner.task.eval_steps[-1]

    def take_stride(self) -> Float[np.ndarray, "2"]:
        """Train a little, and evaluate if it is time to. Returns the seconds of each."""
        programs, eval_steps = self._runner.programs, self._runner.task.eval_steps
        training, evaluating = Stopwatch(), Stopwatch()
        due = 0 if self._runs is None else int(np.searchsorted(eval_steps, self.step, "right"))
        with training.running():
            if self._runs is None:
                self._runs = jax.block_until_ready(programs.init(*self._rows, self._origins, ()))
                del self._origins
            if self.step < eval_steps[due]:
                self._advance(min(self._runner.pace.stride, int(eval_steps[due]) - self.step))
        if self.step == eval_steps[due]:
            with evaluating.running():
                self._runs, metrics = programs.evaluate(*self._rows, self._runs, ())
                for name, values in metrics.items():
                    self._curves[name][:, :, due] = values
        return np.array([training.seconds, evaluating.seconds])

    def batches(self) -> Iterator[tuple[int, Batch]]:
        """Copy the batches to the host, one at a time."""
        runner, kept = self._runner, self._runs
        if self.finished:
            kept = runner.programs.policies(*self._rows, kept, ())
        rows, seconds = runner.task.plan.rows, self.seconds / len(self.numbers)
        for i, number in enumerate(self.numbers):
            curves = {name: x[i * rows : (i + 1) * rows] for name, x in self._curves.items()}
            own = jax.tree.map(functools.partial(_shard, i), kept)
            yield number, Batch(np.array(self.step, np.int32), seconds, curves, own)

    def _advance(self, steps: int) -> None:
        runner, stop = self._runner, np.int32(self.step + steps)
        clock = Clock(np.int32(self.step), runner.task.eval_steps[-1])
        with (call := Stopwatch()).running():
            self._runs = runner.programs.advance(*self._rows, self._runs, (clock, stop))
            jax.block_until_ready(self._runs)
        runner.pace.note(steps, call.seconds)
        self.step += steps


def _joined(trees: Sequence[PyTree]) -> PyTree:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *trees)


def _shard(device: int, array: jax.Array) -> np.ndarray:
    # A view, or the copy that JAX would remember, would stop the next call from reusing the memory.
    return np.array(array.addressable_shards[device].data.copy())
