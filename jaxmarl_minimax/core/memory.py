"""Refusing work that cannot fit in memory, before it has cost anything."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import jax
import psutil
from jaxtyping import PyTree

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def size_in_bytes(shapes: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def check_memory(what: str, shapes: PyTree, advice: str) -> None:
    check_fits(what, size_in_bytes(shapes), "memory", free_memory(), advice)


def free_memory() -> int:
    return max(min([psutil.virtual_memory().available, *_control_group_limits(), *_ulimits()]), 0)


def _control_group_limits() -> Iterator[int]:
    """Containers and SLURM jobs have limits of their own, which psutil does not see."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        own = Path(line.split(":", 2)[-1].lstrip("/"))
        for group in (own, *own.parents):
            for file in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
                with contextlib.suppress(OSError, ValueError):  # it is absent, or says "max"
                    yield int((_GROUPS / file).read_text()) - psutil.Process().memory_info().rss


def _ulimits() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` leave. They count memory that is reserved, used or not."""
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken


def check_fits(what: str, needed: int, where: str, available: int, advice: str) -> None:
    if needed > available:
        raise ValueError(
            f"{what} need {_format_size(needed)} of {where}, and there is room for"
            f" {_format_size(available)}; {advice}"
        )


def _format_size(size: int) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e8 else f"{size / 1e6:.2f} MB"
