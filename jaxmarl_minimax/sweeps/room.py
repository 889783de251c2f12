"""Refusing a sweep that cannot fit, before it has cost anything."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from jaxmarl_minimax.sweeps.collector import Shapes
from jaxmarl_minimax.sweeps.group import Group, size_in_bytes
from jaxmarl_minimax.sweeps.plan import Hardware, Plan

_LARGEST_VARIABLE = 2**31 - 4  # in bytes, in the netCDF that SciPy writes
_COPIES_TO_SAVE = 2  # of the curves, besides the result's own
_FEWER = "ask for fewer seeds, points or grid values"
_CGROUPS = Path("/sys/fs/cgroup")


def check_results(curves: Shapes, policies: Shapes, *, saved: bool) -> None:
    needed = size_in_bytes((curves, policies)) + saved * _COPIES_TO_SAVE * size_in_bytes(curves)
    _check("the results", needed, "memory", free_memory(), _FEWER)
    for name, shape in curves.items() if saved else ():
        _check(f"the {name} curves", size_in_bytes(shape), "netCDF", _LARGEST_VARIABLE, _FEWER)


def check_batches(groups: Sequence[Group], plans: Sequence[Plan], hardware: Hardware) -> None:
    for group, plan in zip(groups, plans, strict=True):
        needed = plan.batch_size * size_in_bytes(group.shapes.run) + plan.rows * group.row_bytes
        if (available := hardware.device_memory) is None:
            needed, available = needed * min(hardware.workers, plan.batches), free_memory()
        advice = "ask for a smaller batch size, or a smaller game or learner"
        _check(f"batches of {plan.batch_size:,} runs", needed, "memory", available, advice)


def check_disk(folder: Path, curves: Shapes, policies: Shapes) -> None:
    """Finished batches are kept until the results have been written beside them."""
    kept = sum(path.stat().st_size for path in folder.rglob("*.npz"))
    needed, free = 2 * size_in_bytes((curves, policies)) - kept, shutil.disk_usage(folder).free
    _check("the results", needed, f"disk in {folder}", free, f"make room, or {_FEWER}")


def free_memory() -> int:
    return min([psutil.virtual_memory().available, *_control_group_room()])


def _control_group_room() -> Iterator[int]:
    """Containers and SLURM jobs have limits of their own, which psutil does not see."""
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        own = Path(line.split(":", 2)[-1].lstrip("/"))
        for group in (own, *own.parents):
            for file in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
                if (path := _CGROUPS / file).exists() and (
                    limit := path.read_text().strip()
                ).isdigit():
                    yield int(limit) - psutil.Process().memory_info().rss


def _check(what: str, needed: int, where: str, available: int, advice: str) -> None:
    if needed > available:
        raise ValueError(
            f"{what} need {needed / 1e9:,.2f} GB of {where}, and there is room for"
            f" {available / 1e9:,.2f} GB; {advice}"
        )
