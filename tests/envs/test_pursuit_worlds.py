"""The pursuit in other units, and with late senses, noise and obstacles."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.teams import as_teams

KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 2000)
LENGTHS = {"speed": 0.05, "target_speed": 0.02, "collision_radius": 0.1, "start_gap": 0.3}
LENGTHS |= {"path_size": 1.0}
UNTIDY = {"sensor_noise": 0.02, "motion_noise": 0.01}


def scaled(factor, lengths=LENGTHS, **options):
    return jm.make("pursuit", **{name: factor * x for name, x in lengths.items()}, **options)


def still(observations):
    return jnp.zeros(len(observations), int)


@pytest.mark.parametrize(
    ("sensor", "lengths", "options"), [("field", UNTIDY, {}), ("ranges", {}, {"obstacles": 2})]
)
def test_units_change_nothing_that_a_learner_or_the_script_meets(sensor, lengths, options):
    @jax.jit
    def meet(env):
        state, team = env.reset(KEY), as_teams(env).teams["agents"]
        seen = env.observe(state)
        actions = env.baselines("agents")["scripted"](seen)
        far = dict.fromkeys(["travel", "distance"], env.speed)
        merit = env.merit(dict.fromkeys(["clean", "spacing_cv"], jnp.ones(())) | far)
        inputs = team.normalised(jm.View(seen)).observation
        return actions, inputs, env.step(KEY, state, actions).reward, merit

    options = options | {"sensor": sensor, "travel_weight": 1.0, "near_miss_penalty": 1.0}
    options |= {"flocking_weight": 1.0, "yielding_weight": 100.0, "gathering_weight": 1.0}
    wanted = meet(scaled(1, LENGTHS | lengths, **options))
    for factor, charge in ((100, 1.0), (0.01, 1.0), (1e-6, 1e-3), (1, 30.0)):
        found = meet(scaled(factor, LENGTHS | lengths, charge=charge, **options))
        chex.assert_trees_all_close(found, wanted, rtol=1e-3, atol=1e-4)


def test_the_unit_is_the_median_of_the_lengths():
    for factors in np.random.default_rng(0).uniform(1, 3, (50, 5)):
        env = jm.Pursuit(**dict(zip(LENGTHS, factors * [*LENGTHS.values()], strict=True)))
        assert env.unit_length == pytest.approx(np.median(factors))
    assert jax.jit(lambda x: x.unit_length)(env) == pytest.approx(np.median(factors))
    assert jm.Pursuit(speed=0.0, collision_radius=0.25).unit_length == 1
    own_path = {name: LENGTHS[name] for name in ("speed", "collision_radius", "start_gap")}
    assert scaled(100, own_path, path=lambda step: [step, 0]).unit_length == pytest.approx(100)


@pytest.mark.parametrize(("sensor", "own", "latency"), [("field", 2, (0, 2)), ("ranges", 5, 2)])
def test_latency_delays_only_the_sense_of_the_others(sensor, own, latency):
    env = jm.make("pursuit", sensor=sensor, latency=latency, start_width=0.7, horizon=4)
    played = jm.rollout(env, lambda seen: jnp.arange(8) % 2, 12)
    states, whole = played.states, np.asarray(played.length) == 4
    timely = jax.vmap(jax.vmap(lambda x: env.observe(env.state_at(x.pursuers, x.phase, x.step))))
    prompt, late = np.asarray(jax.jit(timely)(states)), np.asarray(played.observations)
    np.testing.assert_allclose(late[..., :own], prompt[..., :own], atol=1e-6)
    then = np.maximum(np.arange(5) - np.asarray(states.disturbances.latency), 0)
    delayed = np.take_along_axis(prompt, then[..., None, None], 1)
    np.testing.assert_allclose(late[whole, ..., own:], delayed[whole, ..., own:], atol=1e-4)
    assert not np.allclose(late[whole], prompt[whole], atol=0.01)


def test_noise_is_gaussian_and_independent_for_each_observer():
    env = jm.make("pursuit", agents=2, obstacles=0, **UNTIDY)
    start = env.reset(KEY)
    states = jax.vmap(lambda key: env.step(key, start, np.array([0, 1])).state)(KEYS)
    seen, places = np.asarray(jax.vmap(env.observe)(states)), np.asarray(states.pursuers)
    field = seen[..., 2:]
    other = field / np.linalg.norm(field, axis=-1, keepdims=True) ** 1.5
    errors = [
        (places - np.asarray(start.pursuers) - [[0, 0], [0.05, 0]]) / 0.01,
        (seen[..., :2] - places + np.asarray(states.target)[:, None]) / 0.02,
        (other - places[:, ::-1] + places) / 0.02,
    ]
    errors = np.stack(errors, 1).reshape(len(KEYS), -1)
    np.testing.assert_allclose(np.cov(errors.T), np.eye(12), atol=0.1)
    assert stats.kstest(errors.ravel(), "norm").pvalue > 0.01
    np.testing.assert_allclose(
        states.nearest[:, 0], np.hypot(*np.diff(places, axis=1)[:, 0].T), 1e-5
    )


def test_the_search_gives_each_pair_its_own_noise():
    env = jm.make("pursuit", agents=400, sensor="ranges", sensor_noise=0.01)
    pairs = np.arange(200)[:, None, None] * [2, 0] + np.array([[5, 0], [5, 0.2]])
    start = env.reset(KEY)._replace(pursuers=jnp.array(pairs.reshape(400, 2)))
    errors = (env.step(KEY, start, np.zeros(400, int)).state.sensed[:, 0] - 0.1) / 0.01
    assert len(np.unique(errors)) > 390
    assert stats.kstest(errors, "norm").pvalue > 0.01


def test_each_episode_draws_from_the_ranges():
    env = jm.make("pursuit", latency=(0, 2), obstacles=(1, 3), motion_noise=(0.01, 0.03))
    jm.check_env(env)
    states = jax.vmap(env.reset)(KEYS)
    drawn, places = states.disturbances, jax.vmap(env.trajectory_frame)(states)["obstacles"]
    np.testing.assert_allclose(np.bincount(drawn.latency) / len(KEYS), 1 / 3, atol=0.04)
    np.testing.assert_array_equal(np.isfinite(places).all(-1).sum(-1), drawn.obstacles)
    assert set(drawn.obstacles.tolist()) == {1, 2, 3}
    assert stats.kstest(drawn.motion_noise, "uniform", (0.01, 0.02)).pvalue > 0.01


@pytest.mark.parametrize("path", ["circle", "eight", lambda step: [step // 50 * 0.5, step / 100]])
def test_obstacles_lie_beside_the_path_and_clear_of_everything(path):
    env = jm.make("pursuit", path=path, obstacles=6)
    states = jax.device_get(jax.vmap(env.reset)(KEYS[:60]))
    route = jax.jit(jax.vmap(env.target_at, (None, 0)))
    gaps = []
    for phase, obstacles, pursuers in zip(
        states.phase, states.obstacles, states.pursuers, strict=True
    ):
        gaps.append(KDTree(route(phase, np.arange(201))).query(obstacles)[0])
        assert pdist(obstacles).min() >= 0.1
        assert KDTree(pursuers).query(obstacles)[0].min() >= 0.3
    assert 0.1 <= np.min(gaps) < 0.12 < 0.45 < np.max(gaps) <= 0.5


def test_an_obstacle_is_sensed_and_hit_as_a_pursuer_is_but_is_no_fellow():
    env, plain = jm.make("pursuit", agents=2, obstacles=1), jm.make("pursuit", agents=3)
    places = jnp.array([[3, 0], [4, 0], [3, 0.09]])
    start = env.reset(KEY)._replace(pursuers=places[:2], obstacles=places[2:])
    found = env.step(KEY, start, np.zeros(2, int)).state
    wanted = plain.step(KEY, plain.reset(KEY)._replace(pursuers=places), np.zeros(3, int)).state
    np.testing.assert_allclose(found.sensed, wanted.sensed[:2], rtol=1e-5)
    assert (found.collided.tolist(), found.nearest.tolist()) == ([True, False], [1, 1])
    frames = jm.trajectories(env, still)
    assert frames["obstacles"].shape == (1, 201, 1, 2)
    assert not np.ptp(frames["obstacles"], axis=1).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensor": "range"}, "did you mean 'ranges'"),
        ({"sensor": "ranges", "sensing_radius": 0.12}, r"more than collision_radius \+ speed"),
        ({"sensor": "ranges", "sensing_radius": np.inf}, "must be finite"),
        ({"latency": 0.5}, "latency must be a whole number from 0"),
        ({"latency": (2, 1)}, r"a range \(low, high\)"),
        ({"motion_noise": (0, 1, 2)}, r"a range \(low, high\)"),
        ({"sensor_noise": -1}, "sensor_noise must be a number"),
        ({"obstacles": 500, "start_width": 20}, "no room for 500 obstacles"),
        ({"obstacles": 1, "collision_radius": 0.5, "start_gap": 0.5}, "no room for 1 obstacle"),
        ({"path_size": 0}, "path_size must be a number"),
    ],
)
def test_worlds_that_cannot_work_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jm.make("pursuit", **options)
