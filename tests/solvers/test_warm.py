import jax
import numpy as np
import pytest
from jax import lax

import jaxmarl_minimax as jm
from jaxmarl_minimax.kernels import kernel, write
from jaxmarl_minimax.solvers.warm import Equilibrium, solve_again, survives
from scripts.families import FAMILIES, relative_gap


@jax.vmap
@kernel
def follow(known, payoff, i, j, new):
    updated = write(payoff, new, i, j)
    unchanged = survives(known, payoff, i, j, new)
    return lax.cond(unchanged, lambda: known, lambda: solve_again(known, updated, None)), updated


@pytest.mark.parametrize("shape", [(2, 2), (2, 3), (5, 5), (7, 4)], ids=str)
def test_the_guarantee_holds_through_a_long_run_of_changes(shape):
    rng = np.random.default_rng(0)
    games = np.concatenate([family(rng, (200, *shape)) for family in FAMILIES.values()]).astype(
        np.float32
    )
    solution = jm.solve_matrix(games)
    known, index = Equilibrium(solution.value, solution.row, solution.col), np.arange(len(games))
    for _ in range(100):
        # Moving one payoff toward another, as learning does, makes ties and near ties.
        i, j, k, m = (rng.integers(n, size=len(games)) for n in shape * 2)
        old, rate = games[index, i, j], rng.choice(np.float32([0, 1e-6, 1e-3, 0.1, 1]), len(games))
        known, games = jax.device_get(
            follow(known, games, i, j, old + rate * (games[index, k, m] - old))
        )
        assert relative_gap(games, known.row, known.col).max() <= 1e-5
    exact = np.asarray(jm.solve_matrix(games).value)
    assert (abs(known.value - exact) <= 1e-5 * np.ptp(games, (1, 2)) + np.spacing(abs(exact))).all()
