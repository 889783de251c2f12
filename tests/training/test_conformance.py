import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm


@jm.frozen
class Sound:
    actions, horizon = 2, 3

    def reset(self, key):
        return jnp.int32(0)

    def observe(self, state):
        return jnp.ones((2, 1))

    def step(self, key, state, actions):
        return jm.Step(state + 1, jnp.ones(2), jnp.zeros(2, bool), state == 2)


def altered(base, **members):
    return jm.frozen(type("Altered", (base,), members))()


def stepping(**changes):
    return altered(Sound, step=lambda *args: Sound.step(*args)._replace(**changes))


@pytest.mark.parametrize(
    "env", [Sound(), jm.make("pursuit", agents=2, horizon=5), jm.make("large-soccer")], ids=type
)
def test_sound_environments_pass(env):
    assert jm.check_env(env) is None


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (object(), "it needs actions, horizon, observe, reset, step"),
        (Sound, "pass an instance"),
        (type("Plain", (Sound,), {})(), "must be a pytree"),
        (altered(Sound, observe=lambda _, state: jnp.ones(2)), r"return \[agents, features\]"),
        (
            altered(Sound, observe=lambda _, x: jnp.ones((2, 1 if x else 2))),
            "observe fails under jit",
        ),
        (
            altered(Sound, observe=lambda _, x: x + np.random.default_rng().random((2, 1))),
            "not pure",
        ),
        (altered(Sound, step=lambda *args: tuple(Sound.step(*args))), "must return a Step"),
        (stepping(state=1.0), "changes .* from int32"),
        (stepping(reward=1.0), r"reward must be floating with shape \(2,\)"),
        (stepping(reward=np.array([0, np.nan])), "reward must be finite"),
        (stepping(truncated=False), "past the horizon"),
    ],
)
def test_an_environments_faults_are_named(env, message):
    with pytest.raises(ValueError, match=message):
        jm.check_env(env)


def test_a_sound_learner_passes():
    assert jm.check_learner(jm.QLearning()) is None


def widened(self, tables, *_):
    return jax.tree.map(lambda table: table * np.float64(1), tables)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (jm.SharedDQN(), "it needs behaviour, update, values"),
        (altered(jm.QLearning, update=widened), "update changes q from float32.* to float64"),
        (altered(jm.QLearning, behaviour=lambda *_: jnp.ones(3) / 3), "behaviour.*is illegal"),
        (altered(jm.QLearning, policy=lambda _, x, seat: 2 * x.policy), "must sum to 1"),
    ],
)
def test_a_learners_faults_are_named(learner, message):
    with pytest.raises(ValueError, match=message):
        jm.check_learner(learner)
