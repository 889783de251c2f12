"""Scoring and playing policies, each at two sizes. `truth` has the exact exploitability."""

from functools import partial

import numpy as np

import jaxmarl_minimax as jm
from scripts.benchmark.timing import at_two_sizes, timed

SCRIPTED = {"pursuers": "scripted", "evader": "random"}


def cases(args):
    for call, item, measure, small, large in [
        ("`best_response`, soccer", "state", _best_response, (3, 4), (9, 11)),
        ("`match`, soccer", "state", _exact_match, (3, 4), (9, 11)),
        ("`match`, a cross-play table", "pair", _cross_play, (3,), (20,)),
        ("`match`, sampled", "step", _sampled_match, (300,), (20_000,)),
        ("`evaluate`, 6 and 200 pursuers", "agent-step", _pursuit, (6, 50), (200, 50)),
        ("`evaluate`, chases of 4 and 60", "agent-step", _chase, (4, 50), (60, 50)),
        ("`rollout`, pursuit", "episode", _rollout, (3,), (2000,)),
        ("`challenge`, soccer", "training step", _challenge, (400,), (2000,)),
    ]:
        yield {"call": call, "item": item}, partial(at_two_sizes, measure, small, large)


def _random_policies(game, count):
    states, actions = game.row_legal.shape
    return np.random.default_rng(0).dirichlet(np.ones(actions), (count, states)).astype(np.float32)


def _best_response(rows, cols):
    game = jm.make("soccer", rows=rows, cols=cols)
    (policy,) = _random_policies(game, 1)
    response, *seconds = timed(jm.best_response, game, policy)
    assert abs(_value(game, policy, response.policy) - response.value) < 1e-5
    return len(policy), *seconds


def _exact_match(rows, cols):
    game = jm.make("soccer", rows=rows, cols=cols)
    row, col = _random_policies(game, 2)
    score, *seconds = timed(jm.match, game, row, col)
    assert abs(_value(game, row, col) - score.value) < 1e-5
    return len(row), *seconds


def _cross_play(count):
    game = jm.make("soccer")
    policies = _random_policies(game, count)
    score, *seconds = timed(jm.match, game, policies[:, None], policies)
    assert abs(_value(game, policies[0], policies[-1]) - score.value[0, -1]) < 1e-5
    return count**2, *seconds


def _value(game, row, col):
    """A pair of policies' payoff, by SciPy's sparse solver."""
    from scipy import sparse

    prob = np.einsum("sa,sb,sabk->sabk", row, col, np.asarray(game.prob, float))
    states = np.indices(prob.shape)[0].ravel()
    weight = float(game.discount) * prob * ~np.asarray(game.terminal)
    chain = sparse.csr_array((weight.ravel(), (states, np.ravel(game.successor))), (len(row),) * 2)
    reward = (prob * np.asarray(game.reward)).sum((1, 2, 3))
    values, _ = sparse.linalg.bicgstab(sparse.eye_array(len(row)) - chain, reward, rtol=1e-9)
    return np.asarray(game.initial) @ values


def _sampled_match(episodes):
    size, horizon = {"rows": 4, "cols": 5, "discount": 0.9}, 90
    match = partial(jm.match, episodes=episodes, horizon=horizon)
    score, *seconds = timed(match, jm.make("large-soccer", **size), "random", "random")
    uniform = np.full((760, 5), 0.2)
    assert abs(score.value - _value(jm.make("soccer", **size), uniform, uniform)) < episodes**-0.5
    return episodes * horizon, *seconds


def _pursuit(agents, episodes):
    env = jm.make("pursuit", agents=agents)
    scores, *seconds = timed(jm.evaluate, env, "scripted", episodes)
    assert scores["final_distance"] < 1, "the pursuers did not reach the target"
    return episodes * env.horizon * agents, *seconds


def _chase(pursuers, episodes):
    env = jm.make("chase", pursuers=pursuers)
    scores, *seconds = timed(jm.evaluate, env, SCRIPTED, episodes)
    assert scores["caught"] > 0.9, "a random evader got away"
    return episodes * env.horizon * (pursuers + 1), *seconds


def _rollout(episodes):
    env = jm.make("pursuit")
    played, *seconds = timed(jm.rollout, env, "scripted", episodes)
    scored = jm.evaluate(env, "scripted", episodes)["return"]
    np.testing.assert_allclose(played.rewards.sum(1).mean(), scored, rtol=1e-3)
    return episodes, *seconds


def _challenge(steps):
    game = jm.make("soccer")
    scores, *seconds = timed(jm.challenge, game, "random", steps)
    assert jm.best_response(game, "random").value - 0.05 < scores["value"] < 0
    return steps, *seconds
