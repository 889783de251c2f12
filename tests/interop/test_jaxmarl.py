"""JaxMARL holds JAX back, so `make test-jaxmarl` runs these in an environment of their own."""

import json
import re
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


def make(name, **options):
    return require("jaxmarl", "jaxmarl").make(name, **options)


def episode(env, choose=lambda step: 0):
    """Each step until the episode is over, with all agents taking the action `choose(step)`."""
    steps, state, step = [], env.reset(KEY), jax.jit(env.step)
    while not (steps and steps[-1].over):
        steps.append(step(KEY, state, jnp.full(len(state.terminated), choose(len(steps)))))
        state = steps[-1].state
    return steps


PLAYABLE = [
    *("MPE_simple_v3", "MPE_simple_spread_v3", "MPE_simple_reference_v3"),
    *("switch_riddle", "overcooked", "overcooked_v2", "coin_game"),
]
CAUSES = {
    **dict.fromkeys(["hanabi", "SMAX", "HeuristicEnemySMAX"], "has illegal actions"),
    **dict.fromkeys(["storm", "storm_2p", "storm_np"], "one array for each agent"),
}


def test_every_other_registered_environment_is_refused_by_name():
    for name in set(require("jaxmarl", "jaxmarl").registered_envs) - set(PLAYABLE):
        message = f"jaxmarl:{re.escape(name)} cannot be used: .*{CAUSES.get(name, '')}"
        with pytest.raises(ValueError, match=message):
            jm.from_jaxmarl(name)


@pytest.mark.parametrize("name", PLAYABLE)
def test_an_episode_is_jaxmarls_own(name):
    env, source, rng = jm.from_jaxmarl(name), make(name), np.random.default_rng(0)
    (state, step), (_, theirs) = (env.reset(KEY), jax.jit(env.step)), source.reset(KEY)
    their_step = jax.jit(source.step_env)
    for key in jax.random.split(KEY, env.horizon):
        actions = rng.integers(env.actions, size=source.num_agents, dtype=np.int32)
        named = dict(zip(source.agents, actions, strict=True))
        seen, theirs, rewards, done, _ = jax.device_get(their_step(key, theirs, named))
        state = (ours := step(key, state, actions)).state
        np.testing.assert_allclose(ours.reward, [rewards[x] for x in source.agents], atol=1e-4)
        np.testing.assert_allclose(
            env.observe(state), [seen[x].ravel() for x in source.agents], atol=1e-4
        )
        assert ours.over == done["__all__"]
        if ours.over:
            break
    assert ours.over
    assert ours.truncated == (name != "switch_riddle")


@pytest.mark.parametrize("dies_on", [0, 1, 2])
def test_a_death_lasts_even_at_the_time_limit(dies_on):
    source = make("MPE_simple_spread_v3", max_steps=2)

    def step_env(key, state, actions, inner=source.step_env):
        *rest, done, info = inner(key, state, actions)
        return *rest, done | {"agent_0": done["agent_0"] | (actions["agent_0"] == 1)}, info

    source.step_env = step_env
    steps = episode(jm.from_jaxmarl(source), lambda step: int(step == dies_on))
    assert [x.terminated.tolist() for x in steps] == [[i >= dies_on, 0, 0] for i in range(3)]
    assert steps[-1].truncated


@pytest.mark.parametrize("tells", [True, False])
def test_an_ending_on_the_last_step_is_not_put_down_to_time(tells):
    steps = episode(jm.from_jaxmarl("switch_riddle"), lambda step: 2 * (tells and step == 5))
    assert (len(steps), steps[-1].terminated.tolist()) == (6, [tells] * 3)


def masked_spread(illegal):
    source = make("MPE_simple_spread_v3", max_steps=5)
    source.get_avail_actions = lambda state: dict.fromkeys(
        source.agents, jnp.ones(5, bool).at[4].set(~illegal(state))
    )
    return source


def test_actions_that_become_illegal_later_are_found():
    with pytest.raises(ValueError, match="SimpleSpreadMPE cannot be used: it has illegal actions"):
        jm.from_jaxmarl(masked_spread(lambda state: state.step == 4))


def test_an_illegal_action_that_the_search_missed_pays_nan():
    env = jm.from_jaxmarl(masked_spread(lambda state: state.step == 99))
    state = env.reset(KEY)
    state = state._replace(inner=state.inner.replace(step=jnp.int32(99)))
    assert np.isnan(env.step(KEY, state, jnp.array([4, 0, 0])).reward).tolist() == [1, 0, 0]


def test_a_wrapper_that_step_env_would_bypass_is_refused():
    wrapper = require("jaxmarl.wrappers.baselines", "jaxmarl").MPELogWrapper
    with pytest.raises(ValueError, match="MPELogWrapper defines step and not step_env"):
        jm.from_jaxmarl(wrapper(make("MPE_simple_spread_v3")))


def test_an_illegal_action_in_our_game_pays_nan():
    game = jm.MarkovGame.from_matrix([[1, 2, 3]]).replace(col_legal=[[True, False, True]])
    env = jm.to_jaxmarl(game)
    state = env.reset(KEY)[1]
    paid = [env.step(KEY, state, {"row": 0, "col": col})[2]["row"] for col in range(4)]
    np.testing.assert_array_equal(paid, [1, np.nan, 3, np.nan])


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
