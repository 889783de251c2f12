"""Soccer through the command line, on every core, taking turns with the reference command."""

import json
import statistics
from functools import partial

from scripts.benchmark.timing import command_line, run

ROUNDS = 3
OPTIONS = "--seeds 16", "--preset littman --opponent random --seeds 32"


def cases(args):
    for options in () if args.gpu else OPTIONS:  # this process already holds the card's memory
        yield {"`train soccer`": f"`{options}`"}, partial(_row, options, args.reference, args.cores)


def _row(options, reference, cores):
    runs, references = [], []
    for _ in range(ROUNDS):
        runs.append(json.loads(run(command_line(f"train soccer {options} --json"), cores).output))
        if reference:
            references.append(float(run(["sh", "-c", reference], cores).output.split()[-1]))
    assert all(x["exploitability"] < 0.25 for x in runs), "it did not learn"
    per_core = statistics.median(x["updates_per_second"] for x in runs) / len(cores)
    baseline = statistics.median(references) if reference else None
    return {
        "cores": len(cores),
        "updates a second for each core": per_core,
        "reference": baseline,
        "times reference": baseline and per_core / baseline,
        "evaluation / training": statistics.median(
            x["evaluate_seconds"] / x["train_seconds"] for x in runs
        ),
    }
