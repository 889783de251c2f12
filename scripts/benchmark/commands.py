"""The wait for a first result: whole processes on every core, with an empty cache and again."""

import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from scripts.benchmark.timing import command_line, run

MATRIX = "3,-1\n-2,4\n"  # worth 1
# Each with a check of what it prints. Later commands open the folders of earlier ones.
PROGRAMS = {
    "jax.numpy.ones(2).sum()": lambda x: x == 2,
    "jm.solve_matrix([[3, -1], [-2, 4]]).value": lambda x: abs(x - 1) < 1e-6,
    'jm.sweep(jm.Experiment(jm.make("soccer")), 1, 10**6).final.exploitability[0]': (
        lambda x: x < 0.05
    ),
}
COMMANDS = {
    "--help": lambda x: "solve" in x,
    "list": lambda x: "soccer" in x,
    "solve small.csv --json": lambda x: abs(x["value"] - 1) < 1e-9,
    "solve soccer --json": lambda x: abs(x["value"]) + x["gap"] < 1e-6,
    "train soccer --seeds 1 --json": lambda x: x["exploitability"] < 0.05,
    "watch soccer --json": lambda x: len(x["moves"]) > 0,
    "train matching-pennies --seeds 100000 --steps 200 --out many --json": (
        lambda x: x["exploitability"] < 0.2
    ),
    "plot many --json": lambda x: "many/figures/exploitability.png" in x["files"],
    "train pursuit --seeds 1 --out swarm --json": lambda x: x["clean"] > 0.9,
    "evaluate swarm --json": lambda x: x["clean"] > 0.9,
    "plot swarm --json": lambda x: "swarm/figures/pursuit.gif" in x["files"],
    "export swarm --json": lambda x: x["agreement"] > 0.999,
    "train chase --seeds 1 --steps 500 --json": lambda x: x["non_finite_seeds"] == 0,
    "littman --seeds 2 --json": lambda x: x["percent_won"]["MR"]["random"] > 90,
    "demo --json": lambda x: x["clean"] > 0.9,
}
ONLY_COLD = ("demo --json",)  # nearly all of its time is training


def cases(args):
    if args.gpu:
        return  # this process already holds the card's memory
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "small.csv").write_text(MATRIX)
        row = partial(_row, Path(folder), args.cores)
        for program, check in PROGRAMS.items():
            code = f"import jax, jaxmarl_minimax as jm; print(float({program}))"
            yield {"run": f"`{program}`"}, partial(row, [sys.executable, "-c", code], float, check)
        for line, check in COMMANDS.items():
            parse, calls = json.loads if "--json" in line else str, 1 if line in ONLY_COLD else 2
            label = f"`{line.removesuffix(' --json')}`"
            yield {"run": label}, partial(row, command_line(line), parse, check, calls)


def _row(folder, cores, command, parse, check, calls=2):
    row = dict.fromkeys(["cold, s", "warm, s"])
    with tempfile.TemporaryDirectory() as cache:
        for column in list(row)[:calls]:
            if "--out" in command:  # or the second call would only open the first's results
                shutil.rmtree(folder / command[command.index("--out") + 1], ignore_errors=True)
            output, row[column] = run(command, cores, cache, folder)
            assert check(parse(output)), output
    return row
