import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.pursuit.chase import State
from jaxmarl_minimax.results import rescoring

KEY = jax.random.key(0)
STRAIGHT = {"pursuers": "scripted", "evader": "random"}


@pytest.mark.parametrize(("pursuers", "unit"), [(3, 1.0), (1, 100.0), (6, 0.01)])
def test_episodes_follow_the_rules(pursuers, unit):
    lengths = {"pursuer_speed": 0.05, "evader_speed": 0.075, "arena_radius": 1, "catch_radius": 0.1}
    env = jm.make("chase", pursuers=pursuers, **{k: x * unit for k, x in lengths.items()})
    played = jm.rollout(env, "random", episodes=64)
    bodies = np.concatenate([played.states.pursuers, played.states.evader[:, :, None]], 2)
    bodies = bodies @ [1, 1j] / unit
    actions = np.concatenate([played.actions["pursuers"], played.actions["evader"]], 2)
    speeds = np.array([0.05] * pursuers + [0.075])
    free = bodies[:, :-1] + speeds * (actions > 0) * np.exp(1j * np.pi / 4 * (actions - 1))
    playing = np.asarray(played.playing)
    expected = np.where(playing[..., None], free / np.maximum(abs(free), 1), bodies[:, :-1])
    np.testing.assert_allclose(bodies[:, 1:], expected, atol=1e-5)

    caught = abs(bodies[:, 1:, :-1] - bodies[:, 1:, -1:]).min(-1) <= 0.1
    assert 0 < caught[:, -1].mean() < 1
    np.testing.assert_array_equal(played.rewards["pursuers"][..., 0], caught & playing)
    np.testing.assert_array_equal(played.rewards["evader"][..., 0], -1.0 * (caught & playing))
    steps = np.where(caught[:, -1], caught.argmax(1) + 1, 200)
    np.testing.assert_array_equal(played.length, steps)
    scores = jm.evaluate(env, "random", 64)
    assert scores["caught"] == caught[:, -1].mean()
    assert scores["steps_to_catch"] == pytest.approx(steps.mean())


def test_pursuers_start_on_the_edge_and_the_evader_uniformly_near_the_centre():
    starts = jax.vmap(jm.make("chase", arena_radius=2.0).reset)(jax.random.split(KEY, 4000))
    np.testing.assert_allclose(np.linalg.norm(starts.pursuers, axis=-1), 2, rtol=1e-5)
    np.testing.assert_allclose(starts.pursuers.mean(0), 0, atol=0.1)
    areas = np.square(starts.evader).sum(-1)
    np.testing.assert_allclose(np.quantile(areas, [0.25, 0.5, 1]), [0.25, 0.5, 1], atol=0.03)


def test_many_bodies_are_seen_nearest_first():
    env = jm.make("chase", pursuers=9)
    state = env.reset(jax.random.key(0))
    offsets = np.asarray(state.pursuers - state.evader[None])
    seen = env.observe(state)["evader"].observation.reshape(-1, 5)[1:, :2]
    np.testing.assert_allclose(seen, offsets[np.hypot(*offsets.T).argsort()], atol=1e-6)


def test_bodies_are_seen_nearest_first_and_stay_put_after_a_catch():
    env, places = jm.make("chase", arena_radius=2.0), jnp.array([[1.0, 0], [0, 0.5], [0, 0.5]])
    state = State(places, jnp.zeros(2), jnp.int32(3), jnp.bool(True))
    seen = env.observe(state)["evader"].observation.reshape(4, 5)
    near = [0, 0.25, 0, 1, 0.25]
    np.testing.assert_allclose(seen, [[0] * 5, near, near, [0.5, 0, 1, 0, 0.5]])
    step = env.step(KEY, state, {"pursuers": jnp.ones(3, int), "evader": jnp.ones(1, int)})
    np.testing.assert_array_equal(step.state.pursuers, places)
    assert step.reward["pursuers"] == 0


@pytest.mark.slow
def test_a_challenger_escapes_straight_chasers():
    env = jm.make("chase", pursuers=1, evader_speed=0.15, horizon=60)
    assert jm.evaluate(env, STRAIGHT)["caught"] > 0.7
    scores = jm.challenge(env, "scripted", 1500)
    assert scores["caught"] == scores["win"] < 0.35

    # One step teaches nothing, so only the opponent that it is given can be strong.
    learner = jm.PPO(hidden=16)
    experiment = jm.Experiment(env, learner, "scripted", player="evader")
    evader = experiment.policy(jm.train(KEY, experiment, 4000, points=1).policies)
    assert jm.challenge(env, "scripted", 1, init=evader)["caught"] < 0.35
    with pytest.raises(ValueError, match="Policy of the one team that faces evader"):
        jm.challenge(env, "random", 1, player="evader", init=evader)
    # Both teams see as many numbers, so nothing else would show that it had changed sides.
    with pytest.raises(ValueError, match="faces evader"):
        jm.challenge(env, evader, 1, init=evader)
    with pytest.raises(ValueError, match=r"10 numbers in its observation, and here there are 15"):
        jm.evaluate(jm.make("chase", pursuers=2), STRAIGHT | {"evader": evader})


@pytest.mark.slow
def test_the_evaluate_command_records_the_episodes_that_it_scores(run, monkeypatch):
    briefly = rescoring.challenged
    monkeypatch.setattr(rescoring, "challenged", lambda *x, **k: briefly(*x, steps=32, **k))
    experiment = jm.Experiment(jm.make("chase", horizon=40), jm.PPO(hidden=8))
    jm.sweep(experiment, 1, 32, points=1, out="chase", progress=False)
    status, output, _ = run("evaluate chase --json --trajectories episodes.npz")
    assert not status
    report, episodes = json.loads(output), np.load("episodes.npz")
    gaps = episodes["pursuers"][0, :, -1] - episodes["target"][0, :, -1, None]
    assert report["caught"] == (np.linalg.norm(gaps, axis=-1).min(-1) <= 0.1).mean() > 0
    assert report["yardsticks"]["scripted"]["caught"] > report["caught"]
