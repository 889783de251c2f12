"""Independent answers, from NumPy and SciPy's HiGHS, for the tests and the benchmark."""

import numpy as np
from scipy.optimize import linprog


def highs(payoff):
    """A matrix game's value: the largest v such that some distribution x has x @ payoff >= v."""
    payoff = np.asarray(payoff, float)
    m, n = payoff.shape
    return -linprog(
        c=[0] * m + [-1],
        A_ub=np.hstack([-payoff.T, np.ones((n, 1))]),
        b_ub=np.zeros(n),
        A_eq=[[1] * m + [0]],
        b_eq=[1],
        bounds=[(0, None)] * m + [(None, None)],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    ).fun


def action_values(game, values):
    """Q, as `[S, A, B]`, if the next state is worth `values`."""
    following = np.where(game.terminal, 0, np.asarray(values, float)[np.asarray(game.successor)])
    return (
        np.asarray(game.prob) * (np.asarray(game.reward) + float(game.discount) * following)
    ).sum(-1)


def shapley_step(game, values):
    """Each state's maxmin over its legal actions, if the next state is worth `values`."""
    states = zip(
        action_values(game, values), np.array(game.row_legal), np.array(game.col_legal), strict=True
    )
    return np.array([highs(q[rows][:, cols]) for q, rows, cols in states])
