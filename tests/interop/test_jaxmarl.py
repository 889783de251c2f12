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
from jaxmarl_minimax.envs.teams import as_teams
from jaxmarl_minimax.interop.extras import require
from jaxmarl_minimax.results.description import Description
from jaxmarl_minimax.results.rebuild import rebuild
from jaxmarl_minimax.results.settings import change
from tests.training.toys import Tag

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


def numbered(prefix, count):
    return [f"{prefix}_{i}" for i in range(count)]


SWARMS = [
    *("MPE_simple_v3", "MPE_simple_spread_v3", "MPE_simple_reference_v3", "HeuristicEnemySMAX"),
    *("switch_riddle", "overcooked", "overcooked_v2", "coin_game", "hanabi"),
    *("storm_2p", "storm_np"),
]
TEAMS = {
    "MPE_simple_tag_v3": {"adversaries": 3, "agents": 1},
    "MPE_simple_adversary_v3": {"adversaries": 1, "agents": 2},
    "MPE_simple_push_v3": {"adversaries": 1, "agents": 1},
    "MPE_simple_crypto_v3": {"adversaries": 1, "agents": 2},
    "MPE_simple_speaker_listener_v4": {"speaker": 1, "listener": 1},
    "SMAX": {"ally": 5, "enemy": 5},
}
CAUSES = {
    "facmac|world_comm|jaxnav": "its actions are not discrete",
    "^storm$": "an entry for each agent",
    "LearnedPolicy": "'policy' and 'params'",
}


def sizes(env):
    return [(name, team.agents) for name, team in as_teams(env).teams.items()]


def test_every_registered_environment_has_its_teams_or_is_refused_with_the_cause():
    for name in require("jaxmarl", "jaxmarl").registered_envs:
        if name in SWARMS:
            env = jm.from_jaxmarl(name)
            assert jax.eval_shape(env.observe, jax.eval_shape(env.reset, KEY)).ndim == 2
        elif name in TEAMS:
            assert sizes(jm.from_jaxmarl(name)) == list(TEAMS[name].items())
        else:
            cause = next((x for k, x in CAUSES.items() if re.search(k, name)), "not installed")
            with pytest.raises(ValueError, match=f"{re.escape(name)} cannot be used: .*{cause}"):
                jm.from_jaxmarl(name)


def test_unlike_agents_of_one_name_do_not_share_a_team():
    source = make("MPE_simple_spread_v3")
    source.action_spaces["agent_1"] = type(source.action_spaces["agent_1"])(3)
    env = jm.from_jaxmarl(source)
    assert env.roster == (("agent_0", ("agent_0", "agent_2")), ("agent_1", ("agent_1",)))
    state = env.reset(KEY)
    step = env.step(KEY, state, {"agent_0": jnp.array([1, 3]), "agent_1": jnp.array([2])})
    theirs = source.step_env(KEY, state.inner, {"agent_0": 1, "agent_1": 2, "agent_2": 3})[0]
    np.testing.assert_allclose(env.observe(step.state)["agent_0"].observation[1], theirs["agent_2"])


def flat(entry):
    return np.concatenate([np.ravel(x) for x in jax.tree.leaves(entry)])


@pytest.mark.parametrize(
    ("name", "options", "masks"),
    [
        *[(x, {}, None) for x in ("MPE_simple_reference_v3", "switch_riddle", "coin_game")],
        ("MPE_simple_tag_v3", {"num_adversaries": 2, "damping": 0.5}, None),
        ("MPE_simple_world_comm_v3", {"action_type": "Discrete"}, None),
        ("overcooked_v2", {"max_steps": 20}, None),
        ("storm_2p", {"num_inner_steps": 20}, None),
        ("hanabi", {}, "get_legal_moves"),
        ("SMAX", {"num_allies": 2, "num_enemies": 3, "map_width": 16}, "get_avail_actions"),
    ],
)
def test_an_episode_is_jaxmarls_own(name, options, masks):
    env, source = as_teams(jm.from_jaxmarl(name, **options)), make(name, **options)
    state, step, rng = env.reset(KEY), jax.jit(env.step), np.random.default_rng(0)
    theirs, their_step = state.inner, jax.jit(source.step_env)
    observe, dead = jax.jit(env.observe), np.zeros(source.num_agents, bool)

    def in_order(by_team):
        return [row for team in env.names for row in np.asarray(by_team[team])]

    for key in jax.random.split(KEY, env.horizon):
        views, teams = observe(state), env.teams
        legal = {
            k: np.ones(teams[k].agents)[:, None] * np.ones(teams[k].actions) for k in env.names
        }
        if masks:
            legal, expected = {k: x.legal for k, x in views.items()}, getattr(source, masks)(theirs)
            assert [x.tolist() for x in in_order(legal)] == [
                expected[x].astype(bool).tolist() for x in source.agents
            ]
        actions = {k: (x * rng.random(x.shape)).argmax(1) for k, x in legal.items()}
        joint = dict(zip(source.agents, in_order(actions), strict=True))
        joint = tuple(joint.values()) if name == "storm_2p" else joint
        seen, theirs, rewards, done, _ = their_step(key, theirs, joint)
        state = (ours := step(key, state, actions)).state
        views = observe(state)
        rows = in_order({k: x.observation for k, x in views.items()})
        for agent, row, paid in zip(source.agents, rows, in_order(ours.reward), strict=True):
            np.testing.assert_allclose(row, flat(seen[agent]), atol=1e-4)
            np.testing.assert_allclose(paid, rewards[agent], atol=1e-4)
        assert ours.over == done["__all__"]
        if ours.over:
            break
        dead |= [done.get(x, False) for x in source.agents]
        assert in_order({k: x.alive for k, x in views.items()}) == list(~dead)
        if name == "SMAX":
            np.testing.assert_allclose(views["enemy"].global_features[2], seen["world_state"], 1e-4)
    assert ours.over
    assert ours.truncated == (name not in ("switch_riddle", "hanabi", "SMAX"))
    assert dead.any() == (name == "SMAX")


def attack_or_advance(view):
    """The first enemy in range, or else a step to the right."""
    shots = view.legal[:, 5:]
    return jnp.where(shots.any(1), 5 + shots.argmax(1), jnp.where(view.alive, 1, 4))


def test_a_battle_is_won_by_the_side_that_is_left():
    env = jm.from_jaxmarl("SMAX", scenario="3m", max_steps=25)
    stand = lambda view: jnp.full(3, 4)  # noqa: E731
    scores = jm.evaluate(env, {"ally": attack_or_advance, "enemy": stand}, episodes=8)
    # All the enemy's health is worth 1, and a win 1 more.
    assert (scores["win"], scores["enemy_win"]) == (1, 0)
    assert (scores["return"], scores["enemy_return"]) == pytest.approx((2, 0), abs=1e-4)


def test_smax_ends_in_a_truncation_only_while_both_sides_live():
    env = jm.from_jaxmarl("HeuristicEnemySMAX", scenario="3m", max_steps=1)
    stand, step = jnp.full(3, 4), jax.jit(env.step)
    state = step(KEY, env.reset(KEY), stand).state
    assert env.legal(state).tolist() == [[True] * 5 + [False] * 3] * 3
    for health, terminated in [([0, 9, 9, 9, 9, 9], [1, 0, 0]), ([9, 9, 9, 0, 0, 0], [1, 1, 1])]:
        battle = state.inner.state.replace(unit_health=jnp.array(health, float))
        last = step(KEY, state._replace(inner=state.inner.replace(state=battle)), stand)
        assert last.terminated.tolist() == terminated
        assert last.over
        assert env.measure(last.state) == {"win": all(terminated)}


def test_options_are_swept_stored_and_rebuilt(tmp_path):
    env = jm.make("jaxmarl:MPE_simple_adversary_v3", max_steps=3, accel=[4.0, 5.0, 5.0])
    learner = jm.SharedDQN(hidden=(8,), parallel=4, batch_size=4, replay_size=16, n_step=1)
    experiment = jm.Experiment(env, learner, opponent="random", episodes=4)
    result = jm.sweep(experiment, 1, 4, grid={"env.max_steps": [2]}, points=2, out=tmp_path)
    loaded, point = jm.load(tmp_path), {"env.max_steps": 2}
    again = loaded.experiment(point, part="env")
    assert (again.horizon, list(again.options["accel"])) == (3, [4, 5, 5])
    first, second = (
        jm.evaluate(again, [x.policy(0, point), "random"], episodes=4) for x in (result, loaded)
    )
    assert first == second


def test_an_option_can_be_changed_and_equal_options_share_compilations():
    env = jm.make("jaxmarl:HeuristicEnemySMAX", scenario="3m")
    larger = change(env, "scenario", "5m_vs_6m")
    assert (sizes(env), sizes(larger), larger.actions) == ([("agents", 3)], [("agents", 5)], 11)
    assert jax.tree.structure(change(larger, "scenario", "3m")) == jax.tree.structure(env)
    assert jax.tree.structure(larger) != jax.tree.structure(env)
    assert change(change(env, "horizon", 9), "max_steps", 50).horizon == 9


def test_overcooked_takes_a_layout_by_name():
    env = jm.from_jaxmarl("overcooked", layout="coord_ring")
    assert jax.eval_shape(lambda: env.observe(env.reset(KEY))).shape == (2, 5 * 5 * 26)


def test_a_swarm_is_rebuilt_from_the_first_releases_settings():
    stored = {"env": {"class": "JaxMARLSwarm"}, "env.source": "switch_riddle", "env.horizon": 5}
    env = rebuild(Description({"precision": "float32"}, stored, [{}]), 0, "env", {})
    assert (env.actions, env.horizon) == (3, 5)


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


def test_teams_come_back_from_jaxmarl_as_they_went():
    there = jm.to_jaxmarl(Tag())
    assert there.agent_classes == {"hunters": numbered("hunters", 2), "prey": ["prey_0"]}
    env, opens = jm.from_jaxmarl(there, horizon=3), lambda view: jnp.zeros(2, int)
    scores = jm.evaluate(env, {"hunters": opens, "prey": lambda view: jnp.zeros(1, int)}, 4)
    assert scores["return"] == 2  # one hunter earns 3, and the other 1 before it dies
    state = there.reset(KEY)[1]
    assert np.isnan(there.step(KEY, state, dict.fromkeys(there.agents, 2))[2]["prey_0"])


def test_discrete_jaxnav_prints_nothing(capsys):
    env = jm.make("jaxmarl:jaxnav", num_agents=2, act_type="Discrete")
    jax.eval_shape(lambda: env.step(KEY, env.reset(KEY), jnp.zeros(2, jnp.int32)))
    assert capsys.readouterr().out == ""


def test_shared_dqn_beats_random_play_on_simple_spread_and_keeps_json_clean():
    line = "train jaxmarl:MPE_simple_spread_v3 --seeds 1 --steps 4000 --set episodes=128 --json"
    output = subprocess.check_output([sys.executable, "-m", "jaxmarl_minimax", *line.split()])
    report = json.loads(output)
    assert report["return"] > report["yardsticks"]["random"]["return"] + 7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jm.from_jaxmarl("MPE_simple_sprad_v3"), "did you mean 'MPE_simple_spread_v3'"),
        (lambda: jm.from_jaxmarl("MPE_simple_tag_v3", num_adversarys=5), "'num_adversaries'"),
        (lambda: jm.make("jaxmarl:MPE_simple_tag_v3", dampng=1), "did you mean 'damping'"),
        (lambda: jm.make("jaxmarl:MPE_simple_tag_v3", max_steps=2.5), "max_steps must be a whole"),
        (lambda: jm.make("jaxmarl:SMAX", scenario="3n"), "unknown scenario '3n'"),
        (lambda: jm.make("jaxmarl:SMAX", scenario="3m", num_allies=4), "decides num_allies"),
        (lambda: jm.make("jaxmarl:HeuristicEnemySMAX", attack_mode="any"), "closest, random"),
        (lambda: jm.from_jaxmarl(make("switch_riddle"), num_agents=2), "given by name"),
        (lambda: change(jm.from_jaxmarl("coin_game"), "source", "SMAX"), "teams ally, enemy"),
        (lambda: jm.from_jaxmarl("MPE_simple_facmac_v1"), "not discrete"),
        (lambda: jm.from_jaxmarl(3), "must be a JaxMARL environment"),
    ],
)
def test_what_cannot_be_adapted_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
