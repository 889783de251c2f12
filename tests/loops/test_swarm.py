import dataclasses
import json

import chex
import jax
import jax.numpy as jnp
import matplotlib.image
import numpy as np
import PIL.Image
import pytest
from scipy.spatial.distance import cdist

import jaxmarl_minimax as jm

KEY = jax.random.key(0)


def scores_by_hand(pursuers, target):
    """clean, distance and spacing_cv, from `[episode, step, ...]` places."""
    gaps = np.array([[cdist(x, x) + np.diag([np.inf] * len(x)) for x in xs] for xs in pursuers])
    nearest, distance = gaps.min(-1), np.linalg.norm(pursuers - target[:, :, None], axis=-1)
    clean = np.minimum(nearest, distance).min((1, 2)) >= 0.1
    late = nearest[clean, -100:]
    spacing = (late.std(-1) / late.mean(-1)).mean()
    return {"clean": clean.mean(), "distance": distance[clean, -100:].mean(), "spacing_cv": spacing}


def test_scores_are_those_of_the_trajectories_and_a_collision_repeats_its_frame():
    env = jm.make("pursuit", agents=3)
    frames = jax.device_get(jm.trajectories(env, "random", 20, seed=5))
    scores = jm.evaluate(env, "random", 20, seed=5)
    assert 0.1 < scores["clean"] < 0.9
    for name, figure in scores_by_hand(frames["pursuers"], frames["target"]).items():
        assert scores[name] == pytest.approx(figure, rel=1e-4)
    for target, collided in zip(frames["target"], frames["collided"].any(-1), strict=True):
        moved = (target[1:] != target[:-1]).any(-1)
        np.testing.assert_array_equal(moved, ~collided[:-1])


def test_the_commands_train_a_swarm_that_keeps_formation(run, tmp_path):
    trained = json.loads(run("train pursuit --seeds 1 --steps 12000 --out swarm --json")[1])
    assert trained["clean"] >= 0.98
    assert trained["distance"] <= 0.35
    assert (
        trained["yardsticks"]["random"]["clean"] < 0.2 < trained["yardsticks"]["scripted"]["clean"]
    )

    line = "evaluate swarm --set env.agents=5 --set env.path=eight --episodes 16 --trajectories"
    report, frames = json.loads(run(f"{line} a.npz --json")[1]), np.load(tmp_path / "a.npz")
    assert frames["pursuers"].shape == (1, 16, 201, 5, 2)
    for name, figure in scores_by_hand(frames["pursuers"][0], frames["target"][0]).items():
        assert report[name] == pytest.approx(figure, rel=1e-4)
    assert "other than trajectories" in run(f"{line} swarm/policies.npz")[2]

    policy = jm.load(tmp_path / "swarm").policy(0)
    from_the_east, from_the_south = policy([[2, 0, -2, 0], [0, -2, 0, 2]]).tolist()
    assert (from_the_east in (4, 5, 6), from_the_south in (2, 3, 4)) == (True, True)
    run("plot swarm")
    assert matplotlib.image.imread(tmp_path / "swarm/figures/actions.png").std() > 0.05
    assert PIL.Image.open(tmp_path / "swarm/figures/pursuit.gif").n_frames == 101


def test_a_plain_policy_is_read_afresh_at_each_call():
    def policy(observations):
        return jnp.full(3, action)

    for action in (0, 1):
        assert jm.evaluate(Bandit(), policy, 1)["return"] == action


@jm.frozen
class Bandit:
    """One step, in which action 1 pays. Validation prefers whatever `favourite` says."""

    favourite: float = 1.0
    actions, horizon = 2, 1

    def reset(self, key):
        return jax.random.normal(key, (3, 4))

    def observe(self, state):
        return state

    def step(self, key, state, actions):
        return jm.Step(state, actions.astype(float), jnp.ones(3, bool), jnp.bool(False))

    def merit(self, scores):
        return self.favourite * scores["return"]


@pytest.fixture(scope="module")
def experiment():
    small = {"parallel": 10, "batch_size": 16, "replay_size": 100, "hidden": 8, "n_step": 2}
    return jm.Experiment(Bandit(), jm.SharedDQN(validate_every=7, **small), episodes=32)


@pytest.fixture(scope="module")
def result(experiment):
    grid = {"env.favourite": [1.0, -1.0], "learner.reward_scale": [1.0, 1e30]}
    return jm.sweep(experiment, 2, 400, grid=grid, progress=False)


def test_validation_keeps_the_best_network_and_does_not_hide_divergence(result):
    kept = result.final["return"].isel({"learner.reward_scale": 0})
    assert kept[0].min() == 1
    assert kept[1].max() < 0.9
    assert result.finite.all(["env.favourite", "seed"]).values.tolist() == [True, False]


def test_a_seed_is_the_same_run_alone_however_it_is_cut_up(experiment, result):
    learner = dataclasses.replace(experiment.learner, reward_scale=1.0)
    alone = dataclasses.replace(experiment, learner=learner)
    run = jm.train(jax.random.key(1), alone, 400, points=[3, 4, 250])
    policy = result.policy(1, {"env.favourite": 1, "learner.reward_scale": 1})
    chex.assert_trees_all_close(policy.params, alone.policy(run.policies).params, atol=1e-4)


def test_each_training_size_gets_an_equal_share():
    loop = jm.preset("any-size", "pursuit").loop
    run = jax.eval_shape(loop.init, None, KEY)
    assert [x.pursuers.shape[:2] for x in run.states] == [(16, 8), (8, 16), (4, 32), (2, 64)]
    assert loop.agent_steps == 512


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: jm.evaluate(env, "best"), "choose from scripted, random"),
        (lambda env: jm.evaluate(env, np.ones(3)), "must be a function"),
        (lambda env: jm.evaluate(env, lambda seen: 0), r"actions must have shape \[agents\]"),
        (lambda env: jm.evaluate(env, "random", episodes=0), "episodes must be"),
        (lambda env: jm.evaluate(jm.make("big-match"), "random"), "env must be a swarm"),
        (lambda env: jm.preset("littman", env), "is for a MarkovGame"),
        (lambda env: jm.preset("naive", "big-match"), "is for a Pursuit"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(jm.make("pursuit"))
