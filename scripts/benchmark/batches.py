"""`solve_matrix`, called without `jit`, from one game to a million."""

import jax.numpy as jnp
import numpy as np

import jaxmarl_minimax as jm
from scripts.benchmark.timing import timed
from scripts.families import allowed_gap, relative_gap

SHAPES = (2, 2), (3, 4), (5, 5)


def measure(args):
    rng = np.random.default_rng(0)
    for count in (1, 32, 1024, 32_768, 2**20):
        row = {"batch": count}
        for shape in SHAPES:
            games = rng.uniform(-1, 1, (count, *shape)).astype(np.float32)
            solution, _, seconds = timed(jm.solve_matrix, jnp.asarray(games))
            gap = relative_gap(games, solution.row, solution.col).max()
            assert gap <= allowed_gap("uniform", np.float32), f"a gap of {gap} at {shape}"
            row["{}x{}, games a second".format(*shape)] = count / seconds
        yield row
