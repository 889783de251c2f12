"""How a sweep's seeds are shared out."""

import dataclasses
import math
from typing import Any

import jax
import psutil

_CPU_BATCH_BYTES = 32 * 2**20
_CPU_STEPS_PER_CALL = 2**20  # enough to hide the cost of a call from Python
_LARGEST_BATCH = 2**20
_SCRATCH_PER_CONTEXT_BYTE = 4  # evaluating one seed works on a few copies of the game's tables


@dataclasses.dataclass(frozen=True)
class Plan:
    """Batches of `groups * group_size` seeds. One group is evaluated at a time, to bound memory."""

    workers: list[Any]
    batches: int
    groups: int
    group_size: int

    @property
    def batch_size(self) -> int:
        return self.groups * self.group_size


def make_plan(
    seeds: int, steps_per_point: int, run: Any, context: Any, batch_size: int | None
) -> Plan:
    """Plan for `seeds` runs, given the shapes of one run and of their shared context."""
    devices = jax.local_devices()
    if devices[0].platform == "cpu":
        # XLA keeps a loop on one core, so each core gets a host thread and its own batches.
        workers = [devices[0]] * _usable_cores()
        scratch = _CPU_BATCH_BYTES
        fitting = min(
            _CPU_BATCH_BYTES // size_in_bytes(run), _CPU_STEPS_PER_CALL // steps_per_point
        )
    else:
        workers = list(devices)
        memory = (devices[0].memory_stats() or {}).get("bytes_limit", 2**32)
        scratch = memory // 8
        fitting = min(memory // 4 // size_in_bytes(run), _LARGEST_BATCH)

    if batch_size is None:
        rounds = math.ceil(seeds / (max(fitting, 1) * len(workers)))
        batch_size = math.ceil(seeds / (rounds * len(workers)))
    batch_size = min(batch_size, seeds)
    per_seed = _SCRATCH_PER_CONTEXT_BYTE * size_in_bytes(context)
    groups = min(math.ceil(batch_size * per_seed / scratch), batch_size)
    group_size = math.ceil(batch_size / groups)
    batches = math.ceil(seeds / (groups * group_size))
    return Plan(workers[:batches], batches, groups, group_size)


def check_room(seeds: int, bytes_per_seed: int) -> None:
    """Refuse a sweep whose results would not fit in memory, before it has cost anything."""
    needed, available = seeds * bytes_per_seed, psutil.virtual_memory().available
    if needed > available:
        raise ValueError(
            f"the results of {seeds:,} seeds need {needed / 1e9:,.1f} GB of memory, and"
            f" {available / 1e9:,.1f} GB is free; ask for fewer seeds or fewer points"
        )


def size_in_bytes(shapes: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def _usable_cores() -> int:
    process = psutil.Process()
    # macOS cannot pin a process to some of its cores.
    pinned = hasattr(process, "cpu_affinity")
    return len(process.cpu_affinity()) if pinned else psutil.cpu_count() or 1
