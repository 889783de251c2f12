"""Kill a run at random moments, in the middle of saves too, and compare it with an unbroken one.

python -m scripts.check_resuming --trials 20 -- soccer --seeds 8 --batch-size 2 --steps 2000000
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import jaxmarl_minimax as jm
from jaxmarl_minimax.core.files import DRAFT

KILLS_PER_TRIAL = 3


def start(arguments, out, checkpoint_seconds):
    """`train`, with compiled programs cached beside `out` so that starting again is quick."""
    command = [sys.executable, "-m", "jaxmarl_minimax", "train", *arguments, "--out", str(out)]
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(out.with_name("cache")),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    return subprocess.Popen(
        [*command, "--checkpoint-seconds", str(checkpoint_seconds)],
        env=os.environ | cache,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    errors = process.communicate()[1]
    assert process.returncode == 0, errors


def kill(process, out, delay, *, while_saving):
    """SIGKILL `delay` seconds into training, or at the next save. Returns what it was doing."""
    earlier = drafts(out)
    next((line for line in process.stderr if line.startswith("training")), None)
    time.sleep(delay)
    while while_saving and process.poll() is None and drafts(out) <= earlier:
        time.sleep(0.001)
    process.kill()
    errors = process.communicate()[1]
    assert process.returncode <= 0, errors
    if process.returncode == 0:
        return "too late"
    return "saving" if drafts(out) - earlier else "training"


def drafts(out):
    """Whatever is half written."""
    names = ((root, name) for root, _, files in os.walk(out) for name in files)
    return {(root, name) for root, name in names if name.startswith(DRAFT)}


def contents(result):
    arrays = (
        result.policies | result.tables | {name: x.values for name, x in result.metrics.items()}
    )
    return {name: (x.shape, x.tobytes()) for name, x in arrays.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="for the moments of the kills")
    parser.add_argument("train", nargs="+", help="the arguments of `train`, without --out")
    args = parser.parse_args()
    rng, moments = random.Random(args.seed), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        finish(start(args.train, Path(scratch, "unbroken"), checkpoint_seconds=10**6))
        unbroken = jm.load(Path(scratch, "unbroken"))
        seconds = unbroken.timings.train_seconds + unbroken.timings.evaluate_seconds
        for trial in range(args.trials):
            out = Path(scratch, f"trial-{trial}")
            for _ in range(KILLS_PER_TRIAL):
                delay = rng.uniform(0, 1.5 * seconds / KILLS_PER_TRIAL)
                process = start(args.train, out, seconds / 20)
                moments[kill(process, out, delay, while_saving=rng.random() < 0.5)] += 1
            finish(start(args.train, out, seconds / 20))
            assert contents(jm.load(out)) == contents(unbroken), f"trial {trial} differs"
            print(f"trial {trial}: equal bit for bit. Kills so far: {dict(moments)}", flush=True)


if __name__ == "__main__":
    main()
