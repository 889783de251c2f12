"""The tabular baselines on a list of transitions, against their papers' rules in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.learners.tabular.player import Seat, Transition

STEPS, STATES, DISCOUNT = 150, 4, 0.8
LEGAL = np.arange(3) != np.arange(STATES)[:, None]  # the last state has all three actions
UNIFORM = LEGAL / LEGAL.sum(1, keepdims=True)
SETTINGS = {"step_size": jm.Linear(0.9, 0.1), "exploration": 0.25, "initial_value": 0.5}


@pytest.fixture(scope="module")
def transitions():
    rng = np.random.default_rng(0)
    state, successor = rng.integers(STATES, size=(2, STEPS))
    action = np.array([rng.choice(3, p=UNIFORM[x]) for x in state])
    reply, discount = rng.choice(2, STEPS, p=[0.3, 0.7]), DISCOUNT * (rng.random(STEPS) < 0.8)
    return Transition(state, action, reply, rng.normal(size=STEPS), discount, successor)


@jax.jit
def history(learner, transitions):
    """After each step: the tables, and how it would act in that step's state."""
    seat = Seat(jnp.array(LEGAL), jnp.ones((STATES, 2), bool), jnp.array(DISCOUNT), True, "row", 1)

    def update(tables, step):
        transition, clock = step[1], jm.Clock(step[0], jnp.int32(STEPS))
        tables = learner.update(tables, seat, transition, clock)
        return tables, (tables, learner.behaviour(tables, seat, transition.state, clock))

    first = learner.init(jax.random.key(0), seat)
    return jax.lax.scan(update, first, (jnp.arange(STEPS), transitions))[1]


def assert_follows(learner, transitions, revise, joint=False):
    """`revise(state, q, visits, policy)` gives the state's new value and policy."""
    found, behaviour = jax.device_get(history(learner, transitions))
    q, visits = np.full(shape := (STATES, 3, 2)[: 2 + joint], 0.5), np.zeros(shape, int)
    values, policy = np.full(STATES, 0.5), UNIFORM.copy()
    for t, (s, a, b, reward, discount, successor) in enumerate(zip(*transitions, strict=True)):
        entry, step_size = (s, a, b)[: 2 + joint], 0.9 - 0.8 * t / STEPS
        q[entry] += step_size * (reward + discount * values[successor] - q[entry])
        visits[entry] += 1
        values[s], policy[s] = revise(s, q[s], visits[s], policy[s])
        for name, table in {"q": q, "visits": visits, "values": values, "policy": policy}.items():
            np.testing.assert_allclose(
                getattr(found, name)[t], table, 0, 1e-5, err_msg=f"{name} {t}"
            )
        np.testing.assert_allclose(behaviour[t], 0.75 * policy[s] + 0.25 * UNIFORM[s], atol=1e-5)


def greedy(state, q, *_):
    value = q[LEGAL[state]].max()
    ties = LEGAL[state] & (q == value)
    return value, ties / ties.sum()


def test_q_learning_is_greedy_and_shares_ties(transitions):
    assert_follows(jm.QLearning(**SETTINGS), transitions, greedy)


def test_the_joint_action_learner_replies_to_the_frequencies_it_has_seen(transitions):
    def reply(state, q, visits, _):
        return greedy(state, q @ visits.sum(0) / visits.sum())

    assert_follows(jm.JointActionLearner(**SETTINGS), transitions, reply, joint=True)


def test_wolf_phc_climbs_faster_when_it_is_losing(transitions):
    played, rates = [[] for _ in range(STATES)], []

    def climb(state, q, _, policy):
        played[state].append(policy.copy())
        rates.append(0.05 if policy @ q > np.mean(played[state], 0) @ q + 1e-9 else 0.2)
        value, best = greedy(state, q)
        taken = np.minimum(policy, rates[-1] / (LEGAL[state].sum() - 1)) * (best == 0)
        return value, policy - taken + best * taken.sum()

    assert_follows(jm.WolfPHC(**SETTINGS, winning_rate=0.05, losing_rate=0.2), transitions, climb)
    assert set(rates) == {0.05, 0.2}
