"""Littman's soccer run through the command line, taking turns with the reference command."""

import json
import statistics
import subprocess
import sys

ROUNDS = 3
COMMAND = (
    f"{sys.executable} -m jaxmarl_minimax train soccer --preset littman --opponent random --json"
)


def measure(args):
    if args.gpu:
        return  # `scaling` covers it; this process already holds the card's memory
    one, every, reference = [], [], []
    for _ in range(ROUNDS):
        one.append(json.loads(_run(f"{COMMAND} --seeds 256", args.cores[:1])))
        every.append(json.loads(_run(f"{COMMAND} --seeds 256", args.cores)))
        if args.reference:
            reference.append(float(_run(args.reference, args.cores[:1]).split()[-1]))
    baseline = statistics.median(reference) if reference else None
    for cores, runs in ((1, one), (len(args.cores), every)):
        assert all(run["exploitability"] < 0.25 for run in runs), "it did not learn"
        middle = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        yield {
            "cores": cores,
            "updates a second": middle["updates_per_second"],
            "reference, one core": baseline,
            "times reference": baseline and middle["updates_per_second"] / baseline,
            "evaluation / training": middle["evaluate_seconds"] / middle["train_seconds"],
            "compile, seconds": middle["compile_seconds"],
        }


def _run(command, cores):
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), "sh", "-c", command]
    done = subprocess.run(pinned, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout
