"""Whole commands on every core, first with an empty compilation cache and then again."""

import tempfile
from pathlib import Path

from scripts.benchmark.timing import run_python

COMMANDS = [
    "--help",
    "list",
    "solve small.csv",
    "solve soccer",
    "train soccer --seeds 1",
    "train soccer --learner minimax-dqn --seeds 1 --steps 200",
    "train pursuit --seeds 1 --steps 500",
    "train pursuit --seeds 1 --out run{call}",
    "evaluate run0",
    "plot run0",
]


def measure(args):
    if args.gpu:
        return  # this process already holds the card's memory
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "small.csv").write_text("3,-1,0\n-2,4,1\n0,1,-1\n")
        for number, command in enumerate(COMMANDS):
            lines = (["-m", "jaxmarl_minimax", *command.format(call=i).split()] for i in range(2))
            cache = Path(folder, f"cache{number}")
            first, second = (run_python(line, cache, folder, args.cores)[1] for line in lines)
            yield {
                "command": f"`{command.format(call='').replace('run0', 'run')}`",
                "first call, seconds": first,
                "second call, seconds": second,
            }
