"""One update of PPO, against its objective in NumPy."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

import jaxmarl_minimax as jm
from tests.learners.table import Table

KEY, TEAM = jax.random.key(0), jm.Team("agents", 1, 3, discount=0.9)
STEPS, AGENTS, STATES = 7, 9, 4
LEGAL = np.arange(3) != np.arange(STATES)[:, None]
LEARNER = jm.PPO(
    Table(3),
    optimiser=optax.sgd(1.0),
    entropy_weight=jm.Linear(0.4, 0.0),  # 0.3 at the clock below
    magnet_weight=0.5,
    barrier_weight=0.2,
    magnet_rate=0.25,
    value_weight=0.7,
    clip=0.15,
    gae_lambda=0.6,
    minibatches=1,
)


def view_of(states, alive=None):
    return jm.View(np.eye(STATES)[states], LEGAL[states], alive)


def log_policy(logits):
    return np.where(LEGAL, log_softmax(np.where(LEGAL, logits, -np.inf), 1), 0)


@jax.jit
def learn(logits, magnet, rollout):
    """The train states before and after, and each state's value as the update sees it."""
    state = LEARNER.init(KEY, TEAM, jax.tree.map(lambda x: x[0], rollout.view))
    weights = state.params.weights
    params = state.params._replace(weights=weights | {"actor": logits})
    state = state._replace(params=params, magnet=weights | {"actor": magnet})
    after = LEARNER.update(state, TEAM, KEY, rollout, jm.Clock(jnp.int32(1), jnp.int32(4)))
    every = jax.tree.map(jnp.asarray, view_of(np.arange(STATES)))
    return state, after, LEARNER.values(params._replace(returns=after.params.returns), TEAM, every)


@pytest.fixture(scope="module", params=[0.2, 0.4, 0.6], ids="{:.0%} of steps end".format)
def case(request):
    rng, shape = np.random.default_rng(int(10 * request.param)), (STEPS, AGENTS)
    logits, magnet = rng.normal(size=(2, STATES, 3))
    states, reward = rng.integers(STATES, size=(STEPS + 1, AGENTS)), rng.normal(1, 2, shape)
    done = rng.random(shape) < request.param
    terminated = done & (rng.random(shape) < 0.5)
    # An agent that has just terminated may sit out the next step.
    alive = ~(np.roll(terminated, 1, 0) & (rng.random(shape) < 0.5))
    following = np.where(done, rng.integers(STATES, size=shape), states[1:])
    states = states[:-1]
    action = (states + rng.integers(1, 3, shape)) % 3
    played = log_policy(logits)[states, action] + rng.normal(0, 0.3, shape)
    next_view = view_of(following)
    next_view.observation[terminated] = np.nan  # which must never be read
    rollout = jm.Rollout(
        view_of(states, alive), action, played, reward, terminated, done, next_view, {}
    )
    before, after, values = jax.device_get(learn(logits, magnet, rollout))

    errors = reward + 0.9 * values[following] * ~terminated - values[states]
    advantages = np.zeros(shape)
    for t, agent in np.ndindex(shape):
        for later in range(t, STEPS):
            advantages[t, agent] += (0.9 * 0.6) ** (later - t) * errors[later, agent]
            if done[later, agent]:
                break
    return types.SimpleNamespace(
        **{"rollout": rollout, "before": before, "after": after, "alive": alive},
        **{"states": states[alive], "advantages": advantages[alive]},
    )


def test_the_actor_climbs_the_clipped_and_regularised_objective(case):
    scaled = (case.advantages - case.advantages.mean()) / case.advantages.std()
    action, played = case.rollout.action[case.alive], case.rollout.extras[case.alive]
    magnet = log_policy(case.before.magnet["actor"])

    def objective(logits):
        log_prob = log_policy(logits.reshape(STATES, 3))
        prob, ratio = LEGAL * np.exp(log_prob), np.exp(log_prob[case.states, action] - played)
        entropy, divergence = -(prob * log_prob).sum(1), (prob * (log_prob - magnet)).sum(1)
        bonus = 0.3 * entropy - 0.5 * divergence + 0.2 * log_prob.mean(1)
        return (
            np.minimum(ratio * scaled, ratio.clip(0.85, 1.15) * scaled) + bonus[case.states]
        ).mean()

    old, new = (np.float64(x.params.weights["actor"]).ravel() for x in (case.before, case.after))
    np.testing.assert_allclose(new - old, approx_fprime(old, objective), atol=1e-4)


def test_the_critic_moves_toward_the_lambda_returns(case):
    old, new = (x.params.weights["critic"]["params"]["biases_2"] for x in (case.before, case.after))
    slope = case.advantages.mean() / case.advantages.std()
    np.testing.assert_allclose(new - old, [0.7 * slope], atol=1e-4)


def test_the_magnet_trails_the_policy(case):
    old, policy = case.before.magnet["actor"], case.after.params.weights["actor"]
    np.testing.assert_allclose(case.after.magnet["actor"], old + 0.25 * (policy - old), atol=1e-6)


def test_returns_and_observations_are_counted_in_their_moments(case):
    sums, earned = [], 0
    for reward, ends in zip(
        case.rollout.reward, case.rollout.terminated | ~case.alive, strict=True
    ):
        sums.append(0.9 * earned + reward)
        earned = sums[-1] * ~ends
    sums, params = np.array(sums)[case.alive], case.after.params
    np.testing.assert_allclose(params.returns[:2], [sums.mean(), sums.var()], rtol=1e-4)
    np.testing.assert_allclose(case.after.earned, earned, atol=1e-5)
    seen, first = np.eye(STATES)[case.states].mean(0), case.before.params.inputs["observation"].mean
    np.testing.assert_allclose(params.inputs["observation"].mean, (first + 10 * seen) / 11, 1e-5)


def test_it_samples_its_policy_and_notes_each_log_probability():
    logits, states = np.random.default_rng(0).normal(size=(STATES, 3)), np.arange(80_000) % STATES

    @jax.jit
    def act(view):
        state = LEARNER.init(KEY, TEAM, view)
        params = state.params._replace(weights=state.params.weights | {"actor": logits})
        return LEARNER.act(state._replace(params=params), TEAM, KEY, view, jm.Clock(0, 1))

    actions, noted = jax.device_get(act(view_of(states)))
    np.testing.assert_allclose(noted, log_policy(logits)[states, actions], atol=1e-5)
    shares = np.eye(3)[actions].reshape(-1, STATES, 3).mean(0)
    np.testing.assert_allclose(shares, LEGAL * np.exp(log_policy(logits)), atol=0.012)
