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
from scripts import check_swarm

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


def test_scores_go_on_after_a_collision_and_the_return_does_not():
    def wander(seen):
        return (1e4 * seen[:, 0]).astype(int) % 9

    options = {"agents": 6, "obstacles": 2}
    ends, goes_on = (jm.make("pursuit", collision_ends=x, **options) for x in (None, "collided"))
    scores = jm.evaluate(ends, wander, 10, seed=check_swarm.FRESH)
    by_hand = check_swarm.figures(goes_on, wander, 10)
    assert 0.2 < scores["safe"] == pytest.approx(by_hand["safe"])
    assert scores["safe"] < 0.9
    assert scores["sharp_turns"] == pytest.approx(by_hand["sharp turns"], rel=1e-4)
    assert 100 * (scores["travel"] - 0.02) == pytest.approx(by_hand["extra travel"], rel=1e-3)
    played = jm.rollout(goes_on, wander, 10, seed=check_swarm.FRESH)
    rewards = np.asarray(played.rewards).mean(-1)
    offsets = played.states.pursuers - played.states.target[:, :, None]
    assert scores["final_distance"] == pytest.approx(np.hypot(*offsets[:, -50:].T).mean(), 1e-4)
    before = np.asarray(played.states.collided)[:, :-1].any(-1).cumsum(1) == 0
    assert scores["return"] == pytest.approx((rewards * before).sum() / 10, 1e-4)


@pytest.mark.slow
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
    job = jm.preset("any-size", "pursuit").job
    run = jax.eval_shape(job.init, job.prepare(), KEY)
    shapes = [x.state.pursuers.shape[:2] for x in run.training.positions]
    assert shapes == [(16, 8), (8, 16), (4, 32), (2, 64)]
    assert job.agent_steps == 512


@jm.frozen
class Masked(Bandit):
    """Only the first agent may take the action that pays. It has all a `ZeroSumEnv`'s members."""

    discount = 0.9

    def legal(self, state):
        return jnp.array([[True, True], [True, False], [True, False]])


def test_a_swarm_keeps_to_its_legal_actions(experiment):
    masked = dataclasses.replace(experiment, env=Masked())
    run = jm.train(KEY, masked, 400, points=1)
    assert 0.28 < run.metrics["return"][-1] < 0.3334
    assert masked.policy(run.policies)(np.ones((2, 4)), [[1, 1], [1, 0]]).tolist() == [1, 0]
    assert jm.rollout(Masked(), "random", 50).actions.max((0, 1)).tolist() == [1, 0, 0]
    assert np.isnan(jm.evaluate(Masked(), lambda seen: jnp.ones(3, int), 1)["return"])


@jm.frozen
class Mortal:
    """Agent 0 dies on the first step, and is then paid 100 a step. The other is paid 1."""

    actions, horizon = 2, 4

    def reset(self, key):
        return jnp.int32(0)

    def observe(self, state):
        return jnp.ones((2, 1))

    def live_agents(self, state):
        return jnp.array([state == 0, True])

    def step(self, key, state, actions):
        reward = jnp.where(self.live_agents(state), 1.0, 100.0)
        return jm.Step(state + 1, reward, jnp.array([True, False]), state == 3)


def test_the_dead_teach_nothing():
    small = {"parallel": 4, "batch_size": 4, "replay_size": 32, "hidden": 2, "validate_every": 0}
    job = jm.Experiment(Mortal(), jm.SharedDQN(n_step=2, discount=0.5, **small)).job
    play = jax.jit(lambda x: job.advance(x, job.init(x, KEY), jm.Clock(0, 9), jnp.int32(9)))
    rows = play(job.prepare()).training.states["agents"].replay.rows
    targets = set(zip(rows.reward.ravel().tolist(), rows.discount.ravel().tolist(), strict=True))
    assert targets == {(1, 0), (1, 0.5), (1.5, 0.25)}  # a death, one step and two


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: jm.evaluate(env, "best"), "choose from scripted, random"),
        (lambda env: jm.evaluate(env, np.ones(3)), "must be a function"),
        (lambda env: jm.evaluate(env, lambda seen: 0), r"actions must have shape \[agents\]"),
        (lambda env: jm.evaluate(env, "random", episodes=0), "episodes must be"),
        (lambda env: jm.evaluate("pursuit", "random"), "env must be a MarkovGame"),
        (lambda env: jm.match(env, "random", "random"), "needs two teams"),
        (
            lambda env: jm.rollout(jm.make("pursuit", agents=4096), "random", 2**20),
            "fewer episodes",
        ),
        (lambda env: jm.train(KEY, jm.Experiment(env, jm.MinimaxDQN()), 1), "needs two players"),
        (lambda env: jm.preset("littman", env), "is for a MarkovGame"),
        (lambda env: jm.preset("naive", "big-match"), "is for a Pursuit"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(jm.make("pursuit"))


def test_a_preset_with_no_learner_settings_takes_any_learner():
    experiment = jm.preset("smooth", "pursuit", learner="ppo")
    assert isinstance(experiment.learner, jm.PPO)
    assert experiment.env.travel_weight == jm.preset("smooth", "pursuit").env.travel_weight > 0
