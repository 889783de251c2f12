"""Refusing a sweep that cannot fit, before it has cost anything."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from jaxtyping import PyTree

from jaxmarl_minimax.core import memory
from jaxmarl_minimax.core.memory import check_fits, check_memory, size_in_bytes
from jaxmarl_minimax.results.netcdf import LARGEST_VARIABLE, stored_itemsize
from jaxmarl_minimax.sweeps.group import Group
from jaxmarl_minimax.sweeps.layout import ResultShapes
from jaxmarl_minimax.sweeps.plan import Hardware, Plan

_COPIES_WHILE_SAVING = 3  # of the curves
_COPIES_WHILE_JOINING = 3  # of everything, when seeds are added
_FEWER = "ask for fewer seeds, evaluations (points=) or grid values"


def check_results(shapes: ResultShapes, *copies: PyTree) -> None:
    check_memory("the results", (shapes, copies), _advice(shapes))


def check_saving(folder: Path, shapes: ResultShapes, *, joining: bool) -> None:
    spare = [shapes] * (_COPIES_WHILE_JOINING - 1) * joining
    check_results(shapes, *spare, *[shapes.curves] * (_COPIES_WHILE_SAVING - 1))
    for name, curve in shapes.curves.items():
        size = curve.size * stored_itemsize(curve.dtype)
        check_fits(f"the {name} curves", size, "netCDF", LARGEST_VARIABLE, _FEWER)
    # Finished batches are kept until the results have been written beside them.
    kept = sum(path.stat().st_size for path in folder.glob("*/batch-*.npz"))
    free = shutil.disk_usage(next(x for x in (folder, *folder.parents) if x.exists())).free
    needed = 2 * size_in_bytes(shapes) - kept
    check_fits("the results", needed, f"disk at {folder}", free, f"free some, or {_advice(shapes)}")


def check_batches(groups: Sequence[Group], plans: Sequence[Plan], hardware: Hardware) -> None:
    for group, plan in zip(groups, plans, strict=True):
        needed = (
            plan.batch_size * size_in_bytes((group.shapes.run, group.start))
            + plan.rows * group.row_bytes
        )
        if hardware.on_cpu:
            needed, available = needed * min(hardware.workers, plan.batches), memory.free_memory()
        elif not (available := hardware.device_memory or 0):
            continue
        advice = "ask for a smaller batch size, or a smaller game or learner"
        check_fits(f"batches of {plan.batch_size:,} runs", needed, "memory", available, advice)


def _advice(shapes: ResultShapes) -> str:
    return _FEWER + ", or pass keep_tables=False" * bool(shapes.tables)
