"""`solve_matrix`, called without `jit`, from one game to a million."""

from functools import partial

import numpy as np

from scripts.benchmark.solver import solved

SHAPES = (2, 2), (3, 4), (5, 5)


def cases(args):
    for count in (1, 32, 1024, 2**20):
        yield {"batch": count}, partial(_row, count)


def _row(count):
    rng, row = np.random.default_rng(0), {}
    for m, n in SHAPES:
        games = rng.uniform(-1, 1, (count, m, n)).astype(np.float32)
        row[f"{m}x{n}, games a second"] = count / solved("uniform", games)[2]
    return row
