import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from tests.training.toys import Reinforce, Tag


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
    "env",
    [Sound(), Tag(), jm.make("pursuit", agents=2, horizon=5), jm.make("large-soccer")],
    ids=type,
)
def test_sound_environments_pass(env):
    assert jm.check_env(env) is None


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (object(), "it needs actions, horizon, observe, reset, step"),
        (Sound, "must be an instance"),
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
        (altered(Tag, teams={"hunters": 2}), "TeamSpec"),
        (altered(Tag, observe=lambda *x: {"hunters": Tag.observe(*x)["hunters"]}), "hunters, prey"),
        (altered(Tag, teams=Tag.teams | {"prey": jm.TeamSpec(2, 2)}), "axis of its 2 agents"),
        (altered(Tag, teams=Tag.teams | {"hunters": jm.TeamSpec(2, 4)}), "legal for hunters"),
    ],
)
def test_an_environments_faults_are_named(env, message):
    with pytest.raises(ValueError, match=message):
        jm.check_env(env)


@pytest.mark.parametrize("learner", [jm.QLearning(), Reinforce(parallel=8, unroll=2)], ids=type)
def test_a_sound_learner_passes(learner):
    assert jm.check_learner(learner) is None


def unmasked(self, params, team, view):
    return Reinforce.policy(self, params, team, view._replace(legal=None))


def acting(choice):
    return altered(Reinforce, act=lambda self, state, team, key, view, clock: choice(view))


def widened(self, tables, *_):
    return jax.tree.map(lambda table: table * np.float64(1), tables)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (Sound(), "it needs behaviour, init, policy, update, values"),
        (altered(jm.QLearning, update=widened), "update changes q from float32.* to float64"),
        (altered(jm.QLearning, behaviour=lambda *_: jnp.ones(3) / 3), "behaviour.*is illegal"),
        (altered(jm.QLearning, policy=lambda _, x, seat: 2 * x.policy), "must sum to 1"),
        (altered(Reinforce, init=lambda *_: {"weights": 0.0}), "a field called params"),
        (altered(Reinforce, policy=unmasked), "act takes an illegal action"),
        (acting(lambda view: view.legal.argmax(1)), r"must return \(actions, extras\)"),
        (acting(lambda view: (view.legal.argmax(1) + 3, None)), "no such action"),
        (altered(Reinforce, update=lambda *_: None), "same structure"),
        (altered(Reinforce, __annotations__={"unroll": int}, unroll=2), "unroll must be static"),
    ],
)
def test_a_learners_faults_are_named(learner, message):
    with pytest.raises(ValueError, match=message):
        jm.check_learner(learner)
