"""How a group's runs are cut into batches, and who runs them."""

import dataclasses
import math
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from jaxmarl_minimax.core.cores import usable_cores
from jaxmarl_minimax.core.memory import size_in_bytes
from jaxmarl_minimax.sweeps.group import Group

_CPU_BATCH_BYTES = 4 * 2**20  # so that the tables are still in cache after an evaluation
_CPU_SCRATCH_BYTES = 64 * 2**20
_CPU_STEPS_PER_CALL = 2**20  # enough to hide the cost of a call from Python
_ASSUMED_DEVICE_BYTES = 4 * 2**30  # enough of a guess to size batches by, but not to refuse one
_LARGEST_BATCH = 2**20
_SCRATCH_PER_CONTEXT_BYTE = 4  # evaluating one seed works on a few copies of the game's tables
_WIDTHS_TRIED = 32


class Hardware(NamedTuple):
    """Each of `threads` host threads gives a batch to each of `devices` at once."""

    devices: list[jax.Device]
    threads: int

    @classmethod
    def local(cls) -> "Hardware":
        devices = jax.local_devices()
        # XLA keeps a loop on one core, so each core gets a host thread and its own batches.
        one_cpu = len(devices) == 1 and devices[0].platform == "cpu"
        return cls(devices, usable_cores() if one_cpu else 1)

    @property
    def workers(self) -> int:
        return len(self.devices) * self.threads

    @property
    def on_cpu(self) -> bool:
        return self.devices[0].platform == "cpu"

    @property
    def device_memory(self) -> int | None:
        """An accelerator's, in bytes, if it says."""
        return (self.devices[0].memory_stats() or {}).get("bytes_limit")


@dataclasses.dataclass(frozen=True)
class Plan:
    """A batch is `rows` rows, and a row is `width` seeds of one grid point.

    `together` rows are evaluated at a time, to bound memory.
    """

    points: int
    seeds: int
    width: int
    rows: int
    together: int

    @property
    def batch_size(self) -> int:
        return self.rows * self.width

    @property
    def batches(self) -> int:
        return math.ceil(self.points * math.ceil(self.seeds / self.width) / self.rows)

    def places(self, batch: int) -> tuple[Int[np.ndarray, "rows"], Int[np.ndarray, "rows width"]]:
        """Each row's point and seeds, by position. Repeats fill out the last row and batch."""
        per_point = math.ceil(self.seeds / self.width)
        rows = np.minimum(batch * self.rows + np.arange(self.rows), self.points * per_point - 1)
        points, chunks = np.divmod(rows, per_point)
        seeds = chunks[:, None] * self.width + np.arange(self.width)
        return points, np.minimum(seeds, self.seeds - 1)


def make_plan(
    group: Group,
    seeds: int,
    steps_between_evaluations: int,
    batch_size: int | None,
    hardware: Hardware,
    hosts: int,
) -> Plan:
    """Batches as large as suits the device, or as `batch_size` allows."""
    run_bytes = max(size_in_bytes(group.shapes.run) + group.row_bytes, 1)
    if hardware.on_cpu:
        scratch = _CPU_SCRATCH_BYTES
        fitting = min(
            _CPU_BATCH_BYTES // run_bytes, _CPU_STEPS_PER_CALL // steps_between_evaluations
        )
    else:
        memory = hardware.device_memory or _ASSUMED_DEVICE_BYTES
        scratch, fitting = memory // 8, min(memory // 4 // run_bytes, _LARGEST_BATCH)
    trained = batch_size or max(fitting, 1)
    evaluated = scratch // max(_SCRATCH_PER_CONTEXT_BYTE * size_in_bytes(group.context), 1)
    evaluated = min(max(evaluated, 1), trained)
    return divide(len(group.points), seeds, trained, evaluated, hardware.workers * hosts)


def divide(points: int, seeds: int, trained: int, evaluated: int, workers: int) -> Plan:
    """The plan that gives the busiest worker the least to do, padding included.

    A worker trains at most `trained` runs at once, and evaluates at most `evaluated`.
    """

    def with_width(width: int) -> Plan:
        rows_each = math.ceil(points * math.ceil(seeds / width) / workers)
        together = _even_share(rows_each, evaluated // width)
        turns = _even_share(math.ceil(rows_each / together), trained // (together * width))
        return Plan(points, seeds, width, turns * together, together)

    fewest = math.ceil(seeds / evaluated)
    counts = range(fewest, fewest + _WIDTHS_TRIED + workers)
    plans = [with_width(math.ceil(seeds / count)) for count in counts]
    loads = np.array([math.ceil(x.batches / workers) * x.batch_size for x in plans])
    # Wide rows share more, which is worth a little padding.
    return plans[np.argmax(loads <= 1.02 * loads.min())]


def _even_share(count: int, most: int) -> int:
    """The size of the fewest equal parts of at most `most` that cover `count`."""
    return math.ceil(count / math.ceil(count / most))
