"""The sensors and the neighbour search, against every pair in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.pursuit.sensors import Field, Ranges, survey

KEY = jax.random.key(0)
MOVES = 0.05 * np.array([0, *np.exp(0.25j * np.pi * np.arange(8))]).view(float).reshape(9, 2)
RANGES, FIELD = Ranges(0.35, 0.05, 0.1), Field(0.35, 2.0)


def crowds(count, rng):
    """Shapes that a grid of cells would find hard."""
    normal = rng.normal(size=(count, 2))
    yield 3 * normal
    yield 0.02 * normal
    yield normal * [50, 0]
    yield rng.standard_cauchy((count, 2))
    yield normal + 500 * rng.integers(2, size=(count, 1))
    yield np.round(4 * normal) / 8  # many at one point
    yield np.zeros((count, 2))


def by_hand(pursuers, obstacles):
    bodies = np.vstack([pursuers, obstacles]).astype(float)
    distance = cdist(pursuers, bodies)
    np.fill_diagonal(distance, np.inf)
    landed = [cdist(bodies[: len(pursuers)] + move, bodies) for move in MOVES]
    ranges = np.where(np.isfinite(distance), landed, np.inf).min(-1).T
    pull = np.where((distance <= 0.35) & (distance > 0), np.maximum(distance, 1e-9) ** -3, 0)
    field = 2 * (pull[..., None] * (bodies - bodies[: len(pursuers), None])).sum(1)
    return np.minimum(ranges, 0.3) - 0.1, field, distance


@pytest.mark.parametrize("count", [5, 65, 333])
def test_the_search_misses_nothing(count):
    rng = np.random.default_rng(count)
    look = jax.jit(lambda *bodies: [survey(x, *bodies, None) for x in (RANGES, FIELD)])
    for points in crowds(count + 3, rng):
        pursuers, obstacles = np.split(points.astype(np.float32), [count])
        ranges, field, distance = by_hand(pursuers, obstacles)
        found = look(pursuers, obstacles)
        np.testing.assert_allclose(found[0].reading, ranges, atol=3e-5)
        np.testing.assert_allclose(found[1].reading, field, atol=1e-5 * abs(field).max())
        for _, nearest, clearance in found:
            np.testing.assert_allclose(nearest, distance[:, :count].min(1), rtol=1e-6)
            np.testing.assert_allclose(clearance, distance.min(1), rtol=1e-6)


def test_a_lost_pursuer_hides_no_collision_among_the_rest():
    points = jax.random.normal(KEY, (100, 2))
    nearest = survey(RANGES, points.at[7].set(jnp.nan), None, None).nearest
    expected = by_hand(np.delete(points, 7, 0), np.empty((0, 2)))[2].min(1)
    np.testing.assert_allclose(np.delete(nearest, 7), expected, rtol=1e-6)


@pytest.mark.parametrize("sensor", [RANGES, FIELD])
def test_other_platforms_sense_the_same(sensor, monkeypatch):
    bodies = jnp.split(jax.random.normal(KEY, (20, 2)) / 2, [17])
    expected = survey(sensor, *bodies, None)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda cpu, default: default())
    for found, wanted in zip(survey(sensor, *bodies, None), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)


def test_the_ranges_see_the_target_and_its_last_move():
    env = jm.make("pursuit", sensor="ranges", agents=3, path=lambda step: [0.01 * step**2, 0])
    played = jm.rollout(env, lambda seen: jnp.zeros(3, int), horizon=3)
    seen, states = played.observations[0], played.states
    np.testing.assert_allclose(seen[..., :2], states.pursuers[0] - states.target[0, :, None])
    np.testing.assert_allclose(seen[:, 0, 2], [0, 0.01, 0.03, 0.05], atol=1e-6)
    np.testing.assert_allclose(seen[..., 4], np.hypot(seen[..., 0], seen[..., 1]) - 0.1, 1e-6)
    assert seen.shape == (4, 3, 14)


def test_a_large_swarm_starts_alike_with_either_sensor():
    first, second = (
        jm.make("pursuit", agents=150, sensor=x).reset(KEY) for x in ("field", "ranges")
    )
    np.testing.assert_array_equal(first.pursuers, second.pursuers)
    np.testing.assert_allclose(first.nearest, second.nearest, rtol=1e-6)
    assert by_hand(first.pursuers, first.target[None])[2].min() >= 0.3 - 1e-6
