"""Time the library beside its peers, checking every answer. Run it with nothing else running.

python -m scripts.benchmark --reference ./a-program-that-prints-updates-per-second
"""

import argparse
import importlib
import json
import os
import sys
import time
import traceback
from pathlib import Path

# Each is a module whose `cases(args)` yields a row's labels, and a function that measures it.
SECTIONS = (
    *("solver", "batches", "truth", "openspiel"),
    *("soccer", "peers", "scaling", "learners", "own", "overhead", "swarm"),
    *("metrics", "readers", "export", "results", "commands"),
)

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
parser.add_argument("--rows", default="", help="only the rows whose labels hold this text")
parser.add_argument(
    "--reference", help="a shell command that prints its Minimax-Q updates a second"
)
parser.add_argument("--gpu", action="store_true", help="time the GPU, instead of one CPU core")
parser.add_argument("--json", type=Path, help="a new file for the figures")
parser.add_argument("--docs", action="store_true", help="write the tables into docs/benchmarks.md")
args = parser.parse_args()
if args.json and args.json.exists():
    parser.error(f"{args.json} already exists")
if args.docs and args.rows:
    parser.error("--docs writes whole tables, so it cannot go with --rows")

# Both must be settled before JAX starts its threads.
args.cores = sorted(os.sched_getaffinity(0))
os.environ["JAX_PLATFORMS"] = "cuda,cpu" if args.gpu else "cpu"
if not args.gpu:
    os.sched_setaffinity(0, args.cores[:1])

jax, timing = map(importlib.import_module, ("jax", "scripts.benchmark.timing"))
failures = []


def measured(section):
    """A row that fails keeps only its labels, and the rest go on."""
    for labels, measure in importlib.import_module(f"scripts.benchmark.{section}").cases(args):
        name = ", ".join(map(str, labels.values()))
        if args.rows not in name:
            continue
        jax.clear_caches()  # so that each row pays for its own compilation
        try:
            row = labels | measure()
        except Exception:
            traceback.print_exc()
            failures.append(f"{section}: {name}")
            row = labels
        print(timing.table_line(row.values()), file=sys.stderr, flush=True)
        yield row


figures = {"machine": timing.machine()}
print(", ".join(f"{key} {value}" for key, value in figures["machine"].items()))
for section in args.only:
    start = time.perf_counter()
    figures[section] = rows = timing.aligned(list(measured(section)))
    print(f"\n## {section}, in {time.perf_counter() - start:.0f} seconds\n")
    timing.print_rows(rows)
    if args.docs and rows:
        publish = importlib.import_module("scripts.benchmark.publish").publish
        publish(section, rows, "GPU" if args.gpu else "CPU")
    if args.json:
        args.json.write_text(json.dumps(figures, indent=1))
if failures:
    sys.exit("\n".join(["These rows failed:", *failures]))
