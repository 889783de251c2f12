"""Peak memory of two large sweeps, and how their cost grows with seeds and steps. Linux only.

python -m scripts.check_scale
"""

import json
import os
import subprocess
import sys
import tempfile

from scripts.benchmark.timing import print_rows

LARGE = [("matching-pennies", 1_000_000, 1000), ("soccer", 10_000, 20_000)]
MOST_BYTES = 4e9


def measure(game, seeds, steps):
    with tempfile.TemporaryDirectory() as out:
        line = f"train {game} --seeds {seeds} --steps {steps} --out {out} --json"
        command = [sys.executable, "-m", "jaxmarl_minimax", *line.split()]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            report = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
    assert usage.ru_maxrss * 1024 < MOST_BYTES, f"{line} took {usage.ru_maxrss:,} KiB"
    return {
        "game": game,
        "seeds": seeds,
        "steps": steps,
        "peak memory, GB": usage.ru_maxrss * 1024 / 1e9,
        "CPU seconds": usage.ru_utime + usage.ru_stime,
        "seconds, once compiled": report["train_seconds"] + report["evaluate_seconds"],
    }


print_rows(
    measure(game, *size)
    for game, seeds, steps in LARGE
    for size in [(seeds // 10, steps), (seeds, steps // 10), (seeds, steps)]
)
