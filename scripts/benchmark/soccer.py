"""Soccer through the command line, on every core, taking turns with the reference command."""

import json
import statistics
import subprocess
import sys

ROUNDS = 3
OPTIONS = "--seeds 16", "--preset littman --opponent random --seeds 64"


def measure(args):
    if args.gpu:
        return  # `scaling` covers it; this process already holds the card's memory
    for options in OPTIONS:
        command = f"{sys.executable} -m jaxmarl_minimax train soccer {options} --json"
        runs, reference = [], []
        for _ in range(ROUNDS):
            runs.append(json.loads(_run(command, args.cores)))
            if args.reference:
                reference.append(float(_run(args.reference, args.cores).split()[-1]))
        assert all(run["exploitability"] < 0.25 for run in runs), "it did not learn"
        baseline = statistics.median(reference) if reference else None
        middle = {
            key: statistics.median(run[key] for run in runs)
            for key, x in runs[0].items()
            if not isinstance(x, dict)
        }
        per_core = middle["updates_per_second"] / len(args.cores)
        yield {
            "`train soccer`": f"`{options}`",
            "cores": len(args.cores),
            "updates a second for each core": per_core,
            "reference": baseline,
            "times reference": baseline and per_core / baseline,
            "evaluation / training": middle["evaluate_seconds"] / middle["train_seconds"],
        }


def _run(command, cores):
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), "sh", "-c", command]
    done = subprocess.run(pinned, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout
