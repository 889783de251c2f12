"""JaxMARL holds JAX back, so `make test-jaxmarl` runs these in an environment of their own."""

import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.interop.extras import require

pytestmark = pytest.mark.jaxmarl

KEY = jax.random.key(0)
ENVS = {
    "soccer": lambda: jm.make("soccer", rows=2, cols=3),
    "pursuit": lambda: jm.make("pursuit", agents=3, horizon=30),
}


@pytest.fixture(autouse=True)
def _allow_rank_promotion():
    with jax.numpy_rank_promotion("allow"):  # which JaxMARL relies on
        yield


@pytest.mark.parametrize("name", ENVS)
def test_jaxmarls_log_wrapper_runs_under_jit_and_vmap(name):
    inner = jm.to_jaxmarl(ENVS[name]())
    assert isinstance(inner, require("jaxmarl.environments", "jaxmarl").MultiAgentEnv)
    env = require("jaxmarl.wrappers.baselines", "jaxmarl").LogWrapper(inner)

    def take_step(state, key):
        keys = dict(zip(env.agents, jax.random.split(key, env.num_agents), strict=True))
        actions = {agent: env.action_space(agent).sample(keys[agent]) for agent in env.agents}
        seen, state, rewards, done, info = env.step(key, state, actions)
        assert seen[env.agents[0]].shape == env.observation_space(env.agents[0]).shape
        return state, (rewards[env.agents[0]], done["__all__"], info["returned_episode_returns"][0])

    def play(key):
        return jax.lax.scan(take_step, env.reset(key)[1], jax.random.split(key, 300))[1]

    played = jax.device_get(jax.jit(jax.vmap(play))(jax.random.split(KEY, 3)))
    for rewards, done, logged in zip(*played, strict=True):
        first, second = np.flatnonzero(done)[:2]
        assert logged[second] == pytest.approx(rewards[first + 1 : second + 1].sum(), rel=1e-4)
        assert logged[second] != 0


def test_a_jaxmarl_time_limit_truncates_and_shows_the_last_observation():
    source = require("jaxmarl", "jaxmarl").make("MPE_simple_spread_v3", max_steps=2)
    env = jm.from_jaxmarl(source)
    state, step = env.reset(KEY), jax.jit(env.step)
    while not (outcome := step(KEY, state, jnp.ones(3, jnp.int32))).over:
        state = outcome.state
    assert outcome.truncated
    assert not outcome.terminated.any()
    assert abs(env.observe(outcome.state)[:, :2]).sum() > 0  # velocities, which a reset would zero


def test_shared_dqn_beats_random_play_on_simple_spread_and_keeps_json_clean():
    line = "train jaxmarl:MPE_simple_spread_v3 --seeds 1 --steps 4000 --set episodes=128 --json"
    output = subprocess.check_output([sys.executable, "-m", "jaxmarl_minimax", *line.split()])
    report = json.loads(output)
    assert report["return"] > report["yardsticks"]["random"]["return"] + 7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jm.from_jaxmarl("MPE_simple_sprad_v3"), "did you mean 'MPE_simple_spread_v3'"),
        (lambda: jm.from_jaxmarl("MPE_simple_tag_v3"), "agents differ"),
        (lambda: jm.from_jaxmarl("MPE_simple_facmac_v1"), "not discrete"),
        (lambda: jm.from_jaxmarl(3), "must be a JaxMARL environment"),
    ],
)
def test_what_cannot_be_adapted_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
