import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import jaxmarl_minimax as jm

KEY = jax.random.key(0)
WEIGHTS = "distance_weight", "spacing_weight", "evenness_weight", "collision_penalty"
step = jax.jit(jm.Pursuit.step)


def stay(places, **options):
    """One step in which nothing moves, with the target at the origin."""
    env = jm.make("pursuit", agents=len(places), path=at_the_origin, **options)
    state = env.reset(KEY)._replace(pursuers=jnp.array(places, float))
    return step(env, KEY, state, np.zeros(len(places), int))


def at_the_origin(time):
    return [0, 0]


@settings(max_examples=20)
@given(seed=st.integers(0, 2**31), radius=st.floats(0.2, 5), charge=st.floats(0.1, 3))
def test_the_field_is_the_gradient_of_the_potential(seed, radius, charge):
    env = jm.make("pursuit", agents=6, sensing_radius=radius, charge=charge)
    state = jax.jit(jm.Pursuit.reset)(env, jax.random.key(seed))
    places, seen = np.asarray(state.pursuers), env.observe(state)
    for i, place in enumerate(places):
        others = np.delete(places, i, 0)
        sensed = np.hypot(*(others - place).T) <= radius
        np.testing.assert_allclose(seen[i, 2:], charge * gradient(place, others, sensed), atol=1e-4)
    np.testing.assert_array_equal(seen[:, :2], places - np.asarray(state.target))


@jax.jit
@jax.grad
def gradient(place, others, sensed):
    return (sensed / jnp.linalg.norm(place[None] - others, axis=1)).sum()


@pytest.mark.parametrize(
    ("weight", "costs"),
    [
        ("distance_weight", [5, 3, 0.05]),
        ("spacing_weight", [(4 + 2.95 + 2.95) / 3] * 3),
        ("evenness_weight", [(0.7**2 + 2 * 0.35**2) / 3] * 3),
        ("collision_penalty", [0, 0, 1]),
        ("near_miss_penalty", [0, 0, 1]),
        ("gathering_weight", np.array([5, 3, 0.05]) * 61 / 64),
        ("yielding_weight", [0, 0, 0]),  # the target stands still
    ],
)
def test_each_reward_term_by_hand(weight, costs):
    reward = stay([[3, 4], [3, 0], [0.05, 0]], **dict.fromkeys(WEIGHTS, 0.0) | {weight: 2.0}).reward
    np.testing.assert_allclose(reward, -2 * np.array(costs), rtol=1e-5)


def test_near_misses_and_moves_are_paid_for():
    free = dict.fromkeys(WEIGHTS, 0.0)
    reward = stay([[0.11, 0], [1, 0], [1, 0.14], [2, 0]], **free, near_miss_penalty=10.0).reward
    margins = 1 + 0.8 * 4 / 512 * (1 - np.array([0.11, 1, np.hypot(1, 0.14)]) / 2.2)
    costs = 10 * (1 - np.array([0.2, 0.8, 0.8]) / margins) ** 4
    np.testing.assert_allclose(reward, [*-costs, 0], atol=1e-4)
    env = jm.make("pursuit", agents=3, **free, travel_weight=2.0)
    np.testing.assert_allclose(step(env, KEY, env.reset(KEY), np.arange(3)).reward, [0, -0.1, -0.1])


def test_moving_with_the_target_pays_in_the_flock():
    free = dict.fromkeys(WEIGHTS, 0.0)
    env = jm.make(
        "pursuit", agents=5, path=lambda time: [0.01 * time, 0], **free, flocking_weight=256
    )
    landed, moves = np.array([[0.4, 0], [1, 0], [-1, 0], [0, 1.9], [4, 0]]), [1, 5, 3, 1, 1]
    start = (
        landed + np.array([0.01, 0]) - 0.05 * np.array([[1, 0], [-1, 0], [0, 1], [1, 0], [1, 0]])
    )
    outcome = step(env, KEY, env.reset(KEY)._replace(pursuers=jnp.array(start)), np.array(moves))
    np.testing.assert_allclose(outcome.reward, [1, -1, 0, 0.5, 0], atol=1e-5)


def test_standing_in_the_targets_way_costs():
    free = dict.fromkeys(WEIGHTS, 0.0)
    env = jm.make("pursuit", agents=4, path=lambda time: [0, time], **free, yielding_weight=128)
    places = jnp.array([[0, 1.3], [-0.125, 1.65], [0.3, 1.3], [0, 0.7]])
    outcome = step(env, KEY, env.reset(KEY)._replace(pursuers=places), np.zeros(4, int))
    np.testing.assert_allclose(outcome.reward, [-1, -0.25, 0, 0], atol=1e-5)


def test_a_collision_ends_the_episode_for_all_or_for_those_in_it():
    places = [[1, 0], [1, 0.099], [2, 0]]
    assert stay(places).terminated.tolist() == [True] * 3
    assert stay(places, collision_ends="collided").terminated.tolist() == [True, True, False]
    assert not stay([[1, 0], [1, 0.101], [2, 0]]).terminated.any()
    assert [env.collision_ends for env in jm.make("pursuit").for_training()] == ["collided"]


@pytest.mark.parametrize(("places", "collided"), [([[1, 1]], False), ([[1, 1], [1, 1]], True)])
def test_one_pursuer_or_two_at_one_point_give_no_nan(places, collided):
    outcome = stay(places)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(outcome))
    assert outcome.terminated.all() == collided
    np.testing.assert_allclose(outcome.reward, -(2**0.5) - 200 * collided, rtol=1e-6)


def test_moves_and_the_time_limit():
    env = jm.make("pursuit", agents=9, horizon=2)
    start = env.reset(KEY)
    first = step(env, KEY, start, np.arange(9))
    moved = np.asarray(first.state.pursuers - start.pursuers) @ [1, 1j]
    np.testing.assert_allclose(moved, [0, *0.05 * np.exp(0.25j * np.pi * np.arange(8))], atol=1e-6)
    assert not first.truncated
    assert step(env, KEY, first.state, np.zeros(9, int)).truncated


def test_an_action_out_of_range_counts_as_a_collision():
    env = jm.make("pursuit", agents=3)
    assert step(env, KEY, env.reset(KEY), np.array([-1, 8, 9])).state.collided[::2].all()


def test_a_path_is_read_when_the_environment_is_made():
    def line(time):
        return [slope * time, 0]

    for slope in (1, 3):
        env = jm.make("pursuit", path=line, sensing_radius=np.inf)
        target = step(env, KEY, env.reset(KEY), np.zeros(8, int)).state.target
        assert target.tolist() == [slope, 0]


@pytest.mark.parametrize("path", ["circle", "eight"])
def test_the_target_keeps_its_speed_and_its_path(path):
    env = jm.make("pursuit", path=path)
    x, y = np.asarray(jax.vmap(lambda t: env.target_at(0.3, t))(jnp.arange(400))).T
    np.testing.assert_allclose(np.hypot(np.diff(x), np.diff(y)), 0.02, rtol=0.01)
    np.testing.assert_allclose(y**2, (1 - x**2) * (x**2 if path == "eight" else 1), atol=1e-5)


@pytest.mark.parametrize(
    ("agents", "options", "width"), [(8, {}, 1.5), (100, {}, 3), (30, {"start_width": 1.26}, 1.26)]
)
def test_starts_fill_their_square_and_never_overlap(agents, options, width):
    env = jm.make("pursuit", agents=agents, **options)
    states = jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 100))
    assert 0.98 * width < abs(states.pursuers).max() <= width
    assert abs(states.target.mean(0)).max() < 0.25
    for pursuers, target in zip(*jax.device_get(states[:2]), strict=True):
        assert pdist(np.vstack([pursuers, target])).min() >= 0.3 - 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agents": 0}, "agents must be a whole number from 1"),
        ({"agents": 64, "start_width": 1}, "too small for 64 pursuers.*at least 1.82"),
        ({"training_sizes": (8, 64), "start_width": 1}, "too small for 64"),
        ({"collision_radius": 0.4}, "make start_gap at least"),
        ({"path": "eigth"}, "did you mean 'eight'"),
        ({"path": lambda time: time}, r"path must give \[x, y\] for each step"),
        ({"path": lambda time: [0, np.nan]}, "places must be finite"),
        ({"speed": -1}, "speed must be a number"),
        ({"collision_ends": "none"}, "choose from all, collided"),
    ],
)
def test_settings_that_cannot_work_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jm.make("pursuit", **options)
