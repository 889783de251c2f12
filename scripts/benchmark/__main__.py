"""Time the library beside its peers, checking every answer. Run it with nothing else running.

python -m scripts.benchmark --reference ./a-program-that-prints-updates-per-second
"""

import argparse
import importlib
import itertools
import json
import os
from pathlib import Path

SECTIONS = (
    *("solver", "batches", "soccer", "peers", "scaling", "learners", "own", "overhead"),
    *("truth", "openspiel", "swarm", "commands"),
)

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
parser.add_argument(
    "--reference", help="a shell command that prints its Minimax-Q updates a second"
)
parser.add_argument("--gpu", action="store_true", help="time the GPU, instead of one CPU core")
parser.add_argument("--json", type=Path, help="a new file for the figures")
parser.add_argument("--docs", action="store_true", help="write the tables into docs/benchmarks.md")
args = parser.parse_args()
if args.json and args.json.exists():
    parser.error(f"{args.json} already exists")

# Both must be settled before JAX starts its threads.
args.cores = sorted(os.sched_getaffinity(0))
os.environ["JAX_PLATFORMS"] = "cuda,cpu" if args.gpu else "cpu"
if not args.gpu:
    os.sched_setaffinity(0, args.cores[:1])

timing = importlib.import_module("scripts.benchmark.timing")
figures = {"machine": timing.machine()}
print(", ".join(f"{key} {value}" for key, value in figures["machine"].items()))
for section in args.only:
    print(f"\n## {section}\n")
    rows = timing.each_afresh(importlib.import_module(f"scripts.benchmark.{section}").measure(args))
    shown, kept = itertools.tee(rows)
    timing.print_rows(shown)
    figures[section] = list(kept)
    if args.docs and figures[section]:
        publish = importlib.import_module("scripts.benchmark.publish").publish
        publish(section, figures[section], "GPU" if args.gpu else "CPU")
if args.json:
    args.json.write_text(json.dumps(figures, indent=1))
