"""Matrix games by other libraries. Each function gives the value and the row player's strategy."""

import importlib.util

import jax.numpy as jnp
import numpy as np
from scipy.optimize import linprog

from jaxmarl_minimax.interop.extras import require


def installed(*libraries):
    """It imports them too: linrax makes arrays as it loads, which must not happen under `jit`."""
    return all(importlib.util.find_spec(x) and require(x, "bench") for x in libraries)


def by_linrax(payoff):
    import linrax

    # The column player's programme for the mirrored game, which needs no first phase.
    (m, n), shift = payoff.shape, payoff.max() + 1
    step, _ = linrax.linprog(-jnp.ones(m), A_ub=shift - payoff.T, b_ub=jnp.ones(n))
    return shift - 1 / step.x.sum(), step.x / step.x.sum()


def by_qpax(payoff):
    import qpax

    (m, n), shift = payoff.shape, payoff.max() + 1
    limits = jnp.vstack([shift - payoff.T, -jnp.eye(m)]), jnp.pad(jnp.ones(n), (0, m))
    x = qpax.solve_qp(1e-6 * jnp.eye(m), -jnp.ones(m), jnp.zeros((0, m)), jnp.zeros(0), *limits)[0]
    return shift - 1 / x.sum(), x / x.sum()


def by_highs(payoff):
    (m, n), shift = payoff.shape, payoff.max() + 1
    x = linprog(-np.ones(m), A_ub=shift - payoff.T, b_ub=np.ones(n)).x
    return shift - 1 / x.sum(), x / x.sum()


def by_pulp(payoff):
    import pulp

    problem = pulp.LpProblem(sense=pulp.LpMaximize)
    value = problem.add_variable("value")
    probabilities = [problem.add_variable(f"probabilities{i}", 0) for i in range(len(payoff))]
    problem += value
    problem += pulp.lpSum(probabilities) == 1
    for column in payoff.T.tolist():
        problem += pulp.lpDot(column, probabilities) >= value
    problem.solve(pulp.HiGHS(msg=False))
    return value.value(), [x.value() for x in probabilities]


def by_openspiel(payoff):
    import pyspiel
    from open_spiel.python.algorithms.lp_solver import solve_zero_sum_matrix_game

    game = pyspiel.create_matrix_game(payoff.tolist(), (-payoff).tolist())
    row, _, value, _ = solve_zero_sum_matrix_game(game)
    return value, np.ravel(row)
