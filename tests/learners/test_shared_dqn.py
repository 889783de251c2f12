import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.core.networks import MLP
from jaxmarl_minimax.envs.pursuit.network import Compass, Lookahead
from jaxmarl_minimax.envs.teams import as_teams

KEY = jax.random.key(0)
SMALL = {"parallel": 32, "batch_size": 64, "replay_size": 1000, "validate_every": 0}


@jm.frozen
class Corridor:
    """Two agents walk through cells 0, 1 and 2, and stay in the last. Each cell and action pays."""

    pay: jax.Array
    terminates: bool
    actions, horizon = 2, 4

    def reset(self, key):
        return jnp.int32(0)

    def observe(self, state):
        return jax.nn.one_hot(jnp.full(2, jnp.minimum(state, 2)), 3)

    def step(self, key, state, actions):
        reward = self.pay[jnp.minimum(state, 2), actions]
        return jm.Step(state + 1, reward, jnp.full(2, self.terminates & (state == 2)), state == 3)


def learnt_q(pay, terminates, **settings):
    learner = jm.SharedDQN(discount=0.5, **SMALL | settings)
    experiment = jm.Experiment(Corridor(jnp.array(pay, float), terminates), learner, episodes=2)
    run = jm.train(KEY, experiment, 2000, points=1)
    return experiment.policy(run.policies).q_values(np.eye(3))


@pytest.mark.parametrize(
    ("terminates", "q"),
    [(True, [[1.5, 2.5], [3, 1], [0, 2]]), (False, [[2, 3], [4, 2], [2, 4]])],
    ids=["an ending counts for nothing", "a time limit bootstraps"],
)
def test_one_step_targets_find_the_optimal_q(terminates, q):
    found = learnt_q(
        [[0, 1], [2, 0], [0, 2]], terminates, n_step=1, learning_rate=jm.Linear(0.01, 0)
    )
    np.testing.assert_allclose(found, q, atol=0.02)


@pytest.mark.parametrize(("terminates", "values"), [(True, [3, 4, 4]), (False, [4, 6, 8])])
def test_n_step_targets_on_a_network_and_optimiser_of_ones_own(terminates, values):
    own = {"network": nn.Dense(2), "optimiser": optax.sgd(0.5), "reward_scale": 1.0}
    found = learnt_q([[1, 1], [2, 2], [4, 4]], terminates, n_step=3, **own)
    np.testing.assert_allclose(found, np.transpose([values, values]), atol=0.02)


def test_double_q_values_the_online_networks_legal_choice_by_the_target():
    online, target = jnp.array([[1.0, 0.0, 2.0]]), jnp.array([[3.0, 7.0, 5.0]])
    view = jm.View(None, legal=jnp.array([[True, True, False]]))
    assert jm.SharedDQN().backup(jm.Team("agents", 1, 3), view, online, target).item() == 3


@pytest.mark.parametrize("legal", [None, np.arange(9) % 3 == 1])
def test_exploration_is_uniform_and_follows_its_schedule(legal):
    team, learner = jm.Team("agents", 8, 9), jm.SharedDQN(exploration=jm.Ramp(0.9, 0, 0.5))
    view = jm.View(jnp.ones((20_000, 4)), None if legal is None else jnp.tile(legal, (20_000, 1)))
    state, allowed = learner.init(KEY, team, view), np.ones(9) if legal is None else legal
    greedy = np.eye(9)[learner.policy(state.params, team, view)[0]]
    assert greedy @ allowed == 1
    for step, exploration in [(0, 0.9), (1, 0.45), (3, 0)]:
        actions, _ = learner.act(state, team, KEY, view, jm.Clock(step, 4))
        expected = exploration * allowed / allowed.sum() + (1 - exploration) * greedy
        np.testing.assert_allclose(np.bincount(actions, minlength=9) / 2e4, expected, atol=0.012)


def test_the_compass_turns_and_flips_with_the_plane():
    network, seen = Compass((16,)), np.array(jax.random.normal(KEY, (50, 4)))
    q = jax.jit(lambda x: network.apply(network.init(KEY, x), x))
    turned = (seen.view(np.complex64) * np.complex64(np.exp(0.25j * np.pi))).view(np.float32)
    np.testing.assert_allclose(q(turned)[:, [0, 2, 3, 4, 5, 6, 7, 8, 1]], q(seen), atol=1e-4)
    flipped = seen * np.float32([1, -1, 1, -1])
    np.testing.assert_allclose(q(flipped)[:, [0, 1, 8, 7, 6, 5, 4, 3, 2]], q(seen), atol=1e-4)
    assert np.isfinite(q(0 * seen)).all()


def test_the_lookahead_turns_and_flips_with_the_moves():
    network, seen = Lookahead((16,)), 0.1 * np.array(jax.random.normal(KEY, (50, 14)))
    q = jax.jit(lambda x: network.apply(network.init(KEY, x), x))
    vectors = seen[:, :4].copy().view(np.complex64)
    for changed, order in (
        (vectors * np.exp(0.25j * np.pi), [0, 8, 1, 2, 3, 4, 5, 6, 7]),
        (vectors.conj(), [0, 1, 8, 7, 6, 5, 4, 3, 2]),
    ):
        parts = np.complex64(changed).view(np.float32), seen[:, 4:5], seen[:, 5:][:, order]
        np.testing.assert_allclose(q(np.hstack(parts)), q(seen)[:, order], atol=1e-4)
    assert np.isfinite(q(0 * seen)).all()


def test_the_lookahead_values_one_move_as_it_does_all_nine():
    team = as_teams(jm.make("pursuit", sensor="ranges", speed=0.02)).teams["agents"]
    view, actions = jm.View(0.1 * jax.random.normal(KEY, (18, 14))), jnp.arange(18) % 9

    @jax.jit
    def both(learner):
        params = team.q_network.init(KEY, view.observation)
        every = learner.q_values(params, team, view)
        return learner.chosen_q(params, team, view, actions), every[jnp.arange(18), actions]

    np.testing.assert_allclose(*both(jm.SharedDQN()), atol=1e-4)


def test_the_mlps_own_gradient_rule_is_right():
    network, inputs = MLP((5,), 2), jax.random.normal(KEY, (7, 3))
    params = network.init(KEY, inputs)

    def plain(params):
        p = params["params"]
        hidden = nn.leaky_relu(inputs @ p["weights_0"].T + p["biases_0"][None])
        return jnp.sin(hidden @ p["weights_1"].T + p["biases_1"][None]).sum()

    ours = jax.grad(lambda params: jnp.sin(network.apply(params, inputs)).sum())(params)
    chex.assert_trees_all_close(ours, jax.grad(plain)(params), rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jm.SharedDQN(replay_size=100), "smaller than a batch"),
        (lambda: jm.SharedDQN(network=nn.Dense), "a module with init and apply"),
        (lambda: jm.SharedDQN(optimiser=1e-3), "one of Optax's"),
        (lambda: jm.SharedDQN(optimiser=optax.sgd(1), learning_rate=0.1), "has no effect"),
        (lambda: jm.SharedDQN(network=nn.Dense(9), hidden=8), "of a built-in network"),
        (lambda: jm.SharedDQN(hidden=(8, 0)), "each of hidden"),
        (lambda: jm.Experiment(jm.make("pursuit"), jm.MinimaxQ()), r"such as SharedDQN\(\)"),
        (lambda: jm.Experiment(jm.make("pursuit"), opponent="random"), "no opponent"),
    ],
)
def test_settings_that_cannot_work_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ("compas", "did you mean 'compass'"),
        (nn.Dense(4), r"output must have shape \[batch, actions\]"),
        (nn.BatchNorm(use_running_average=True), "has batch_stats beside params"),
    ],
)
def test_a_network_that_cannot_work_is_named(network, message):
    with pytest.raises(ValueError, match=message):
        jm.sweep(jm.Experiment(jm.make("pursuit"), jm.SharedDQN(network=network)), 1, 10)


def test_a_policy_loads_without_the_optimiser_or_the_path_that_trained_it(tmp_path):
    env = jm.make("pursuit", agents=1, horizon=2, path=lambda time: [time, 0])
    learner = jm.SharedDQN("mlp", (4,), optax.sgd(0.01), discount=1, **SMALL)
    result = jm.sweep(jm.Experiment(env, learner, episodes=1), 1, 5, points=1, out=tmp_path)
    chex.assert_trees_all_equal(jm.load(tmp_path).policy().params, result.policy().params)
    assert jm.load(tmp_path).experiment(part="env").waypoints[:, 0].tolist() == [0, 1, 2]
