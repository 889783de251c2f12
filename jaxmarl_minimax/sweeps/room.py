"""Refusing a sweep that cannot fit, before it has cost anything."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from jaxmarl_minimax.sweeps.collector import Shapes
from jaxmarl_minimax.sweeps.group import Group, size_in_bytes
from jaxmarl_minimax.sweeps.plan import Hardware, Plan

_LARGEST_VARIABLE = 2**31 - 4  # in bytes, in the netCDF that SciPy writes
_COPIES_WHILE_SAVING = 3  # of the curves
_FEWER = "ask for fewer seeds, points or grid values"
_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def check_results(*shapes: Shapes) -> None:
    check_memory("the results", shapes, _FEWER)


def check_memory(what: str, shapes: Any, advice: str) -> None:
    _check(what, size_in_bytes(shapes), "memory", free_memory(), advice)


def check_saving(folder: Path, curves: Shapes, policies: Shapes) -> None:
    check_results(policies, *[curves] * _COPIES_WHILE_SAVING)
    for name, shape in curves.items():
        _check(f"the {name} curves", size_in_bytes(shape), "netCDF", _LARGEST_VARIABLE, _FEWER)
    # Finished batches are kept until the results have been written beside them.
    kept = sum(path.stat().st_size for path in folder.glob("*/batch-*.npz"))
    free = shutil.disk_usage(next(x for x in (folder, *folder.parents) if x.exists())).free
    needed = 2 * size_in_bytes((curves, policies)) - kept
    _check("the results", needed, f"disk at {folder}", free, f"make room, or {_FEWER}")


def check_batches(groups: Sequence[Group], plans: Sequence[Plan], hardware: Hardware) -> None:
    for group, plan in zip(groups, plans, strict=True):
        needed = plan.batch_size * size_in_bytes(group.shapes.run) + plan.rows * group.row_bytes
        if hardware.on_cpu:
            needed, available = needed * min(hardware.workers, plan.batches), free_memory()
        elif not (available := hardware.device_memory or 0):
            continue
        advice = "ask for a smaller batch size, or a smaller game or learner"
        _check(f"batches of {plan.batch_size:,} runs", needed, "memory", available, advice)


def free_memory() -> int:
    return min([psutil.virtual_memory().available, *_control_group_room()])


def _control_group_room() -> Iterator[int]:
    """Containers and SLURM jobs have limits of their own, which psutil does not see."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        own = Path(line.split(":", 2)[-1].lstrip("/"))
        for group in (own, *own.parents):
            for file in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
                with contextlib.suppress(OSError, ValueError):  # it is absent, or says "max"
                    yield int((_GROUPS / file).read_text()) - psutil.Process().memory_info().rss


def _check(what: str, needed: int, where: str, available: int, advice: str) -> None:
    if needed > available:
        raise ValueError(
            f"{what} need {_spell(needed)} of {where}, and there is room for {_spell(available)};"
            f" {advice}"
        )


def _spell(size: int) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e8 else f"{size / 1e6:.2f} MB"
