"""Hold `solve_matrix` to its promise on every family: python -m scripts.check_accuracy"""

import argparse
import itertools
import sys

import jax
import numpy as np

import jaxmarl_minimax as jm
from scripts.families import FAMILIES, allowed_gap, relative_gap

# Each shape's share of the games.
SHAPES = {
    (2, 2): 0.1, (3, 3): 0.1, (5, 5): 0.3, (3, 4): 0.1, (7, 4): 0.1, (2, 9): 0.05, (1, 6): 0.02,
    (6, 1): 0.02, (10, 10): 0.15, (8, 20): 0.03, (32, 32): 0.029, (70, 60): 0.001,
}  # fmt: skip

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--games", type=int, default=1_000_000, help="in each precision")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

rng, failures, total = np.random.default_rng(args.seed), 0, 0
print(f"{'worst gap / range':26}{'float32':>10}{'float64':>10}")
for name, family in FAMILIES.items():
    worst = dict.fromkeys((np.float32, np.float64), 0.0)
    for (shape, share), dtype in itertools.product(SHAPES.items(), worst):
        payoff = family(rng, (int(args.games * share / len(FAMILIES)) + 1, *shape)).astype(dtype)
        with jax.enable_x64(dtype == np.float64):
            solution = jm.solve_matrix(payoff)
        gaps = relative_gap(payoff, solution.row, solution.col)
        worst[dtype] = max(worst[dtype], gaps.max())
        failures += np.count_nonzero(gaps > allowed_gap(name, dtype))
        total += len(payoff)
    print(f"{name:26}" + "".join(f"{gap:10.1e}" for gap in worst.values()))
print(f"{failures} of {total:,} games are over the promised gap, on {jax.devices()[0].device_kind}")
sys.exit(1 if failures else 0)
