"""Refusing a sweep that cannot fit, before it has cost anything."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from jaxmarl_minimax.core.memory import check_fits, check_memory, free_memory, size_in_bytes
from jaxmarl_minimax.sweeps.collector import Shapes
from jaxmarl_minimax.sweeps.group import Group
from jaxmarl_minimax.sweeps.plan import Hardware, Plan

_LARGEST_VARIABLE = 2**31 - 4  # in bytes, in the netCDF that SciPy writes
_COPIES_WHILE_SAVING = 3  # of the curves
_FEWER = "ask for fewer seeds, points or grid values"


def check_results(*shapes: Shapes) -> None:
    check_memory("the results", shapes, _FEWER)


def check_saving(folder: Path, curves: Shapes, policies: Shapes) -> None:
    check_results(policies, *[curves] * _COPIES_WHILE_SAVING)
    for name, shape in curves.items():
        check_fits(f"the {name} curves", size_in_bytes(shape), "netCDF", _LARGEST_VARIABLE, _FEWER)
    # Finished batches are kept until the results have been written beside them.
    kept = sum(path.stat().st_size for path in folder.glob("*/batch-*.npz"))
    free = shutil.disk_usage(next(x for x in (folder, *folder.parents) if x.exists())).free
    needed = 2 * size_in_bytes((curves, policies)) - kept
    check_fits("the results", needed, f"disk at {folder}", free, f"make room, or {_FEWER}")


def check_batches(groups: Sequence[Group], plans: Sequence[Plan], hardware: Hardware) -> None:
    for group, plan in zip(groups, plans, strict=True):
        needed = plan.batch_size * size_in_bytes(group.shapes.run) + plan.rows * group.row_bytes
        if hardware.on_cpu:
            needed, available = needed * min(hardware.workers, plan.batches), free_memory()
        elif not (available := hardware.device_memory or 0):
            continue
        advice = "ask for a smaller batch size, or a smaller game or learner"
        check_fits(f"batches of {plan.batch_size:,} runs", needed, "memory", available, advice)
