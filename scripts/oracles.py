"""Independent answers, from HiGHS, SuperLU and exact fractions, for the tests and the benchmark."""

from fractions import Fraction

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spsolve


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


def worst_case(game, policy, player="row", loss=1e-11):
    """What `policy` gets from each state against a best response, at a discount of 1 - `loss`.

    By policy iteration with SuperLU.
    """
    reward, prob, policy = (np.asarray(x, float) for x in (game.reward, game.prob, policy))
    successor, terminal, legal = map(np.asarray, (game.successor, game.terminal, game.col_legal))
    sign, states = 1, np.arange(len(reward))
    if player == "col":
        reward, prob, successor, terminal = (
            x.swapaxes(1, 2) for x in (reward, prob, successor, terminal)
        )
        sign, legal = -1, np.asarray(game.row_legal)
    weight = prob / np.maximum(prob.sum(-1, keepdims=True), 1e-300)
    weight *= (policy / policy.sum(1, keepdims=True))[:, :, None, None]
    reward = np.where(legal, sign * (weight * reward).sum((1, 3)), np.inf)
    s, _, b, _ = moves = np.nonzero(weight * ~terminal)
    entries = (1 - loss) * weight[moves], (s * legal.shape[1] + b, successor[moves])
    transition, choice = csr_array(entries, (legal.size, len(states))), legal.argmax(1)
    for _ in range(100):
        chosen = transition[states * legal.shape[1] + choice]
        values = spsolve((eye_array(len(states)) - chosen).tocsc(), reward[states, choice])
        q = reward + (transition @ values).reshape(legal.shape)
        better = q.min(1) < q[states, choice] - 1e-14 * abs(values).max()
        if not better.any():
            break
        choice = np.where(better, q.argmin(1), choice)
    return sign * np.atleast_1d(values)


def worst_case_in_fractions(game, policy):
    """The same for a small game's row player, in exact arithmetic, at a discount of 1 - 1e-150."""
    exact = np.vectorize(lambda x: Fraction(float(x)), otypes=[object])
    prob, policy, reward = exact(game.prob), exact(policy), exact(game.reward)
    weight = prob / prob.sum(-1, keepdims=True)
    weight *= (policy / policy.sum(1, keepdims=True))[:, :, None, None]
    states = np.arange(len(policy))
    arrives = (np.asarray(game.successor)[..., None] == states) & ~np.asarray(game.terminal)[
        ..., None
    ]
    transition = (weight[..., None] * arrives).sum((1, 3)) * (1 - Fraction(1, 10**150))
    reward, choice = (weight * reward).sum((1, 3)), 0 * states
    while True:
        system = np.eye(len(states), dtype=object) - transition[states, choice]
        system = np.column_stack([system, reward[states, choice]])
        for i in states:
            pivot = system[i] / system[i, i]
            system -= np.outer(system[:, i], pivot)
            system[i] = pivot
        q = reward + transition @ system[:, -1]
        if not (better := q.min(1) < system[:, -1]).any():
            values = system[:, -1].astype(float)
            return np.where(abs(values) > 1e100, np.copysign(np.inf, values), values)
        choice = np.where(better, q.argmin(1), choice)
