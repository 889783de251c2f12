"""How many threads are worth starting."""

import psutil


def usable_cores() -> int:
    process = psutil.Process()
    # macOS cannot pin a process to some of its cores.
    pinned = hasattr(process, "cpu_affinity")
    return len(process.cpu_affinity()) if pinned else psutil.cpu_count() or 1
