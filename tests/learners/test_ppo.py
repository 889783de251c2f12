import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.teams import as_teams
from jaxmarl_minimax.learners.deep.moments import Moments
from tests.training.toys import Recall, Tag

SMALL = {"hidden": 16, "parallel": 64, "unroll": 6, "minibatches": 2}
KEY = jax.random.key(0)


def last(experiment, steps, name):
    return jm.train(KEY, experiment, steps, points=1).metrics[name][-1]


@jm.frozen
class Sign:
    """Naming the sign of what one sees pays `prize`, on top of `wage`."""

    prize: float = 1.0
    wage: float = 0.0
    unit: float = 1.0
    origin: float = 0.0
    actions, horizon = 2, 1

    def reset(self, key):
        return jnp.sign(jax.random.normal(key, (2,)))

    def observe(self, signs):
        return (self.origin + self.unit * signs)[:, None]

    def step(self, key, signs, actions):
        reward = self.wage + self.prize * (actions == (signs > 0))
        return jm.Step(signs, reward, jnp.bool(False), jnp.bool(True))


def test_self_play_needs_its_regularisation_to_settle_on_the_equilibrium():
    game = jm.MarkovGame.from_matrix([[4, 1, 0], [1, 2, 3]])
    none = {"entropy_weight": 0.0, "barrier_weight": 0.0, "learning_rate": 0.003}

    def late_nash_conv(magnet_weight):
        learner = jm.PPO(**SMALL, **none, magnet_weight=magnet_weight, magnet_rate=0.01)
        run = jm.train(KEY, jm.Experiment(game, learner), 6000, points=21)
        return run.metrics["nash_conv"][10:].mean()

    assert late_nash_conv(0.5) < 0.2 < 0.5 < late_nash_conv(0.0)


def test_it_learns_a_markov_game_with_illegal_actions_and_its_values():
    game = jm.make("random", states=5, rows=3, cols=4, illegal=0.3, discount=0.8)
    run = jm.train(KEY, jm.Experiment(game, jm.PPO(**SMALL)), 12_000, points=2)
    first, final = run.metrics["nash_conv"]
    assert final < first / 8
    assert abs(run.metrics["value"][-1] - jm.solve_game(game).value) < 0.1
    assert not run.row[~game.row_legal].any()


@pytest.mark.parametrize(
    ("prize", "wage", "unit", "origin"),
    [(1.0, 0.0, 1.0, 0.0), (1e-6, 0.0, 1e6, 0.0), (1e6, -1e7, 1e-4, 0.01)],
)
def test_no_setting_depends_on_the_units(prize, wage, unit, origin):
    experiment = jm.Experiment(Sign(prize, wage, unit, origin), jm.PPO(**SMALL, discount=0.5))
    run = jm.train(KEY, experiment, 3000, points=1)
    assert (run.metrics["return"][-1] - wage) / prize == pytest.approx(1, abs=1e-3)
    weights = np.concatenate([x.ravel() for x in jax.tree.leaves(run.tables.params.weights)])
    assert run.metrics["weight_norm"][-1] == pytest.approx(np.linalg.norm(weights), rel=1e-5)
    # Each episode is cut short after a step, so its value goes on: reward / (1 - discount).
    policy = experiment.policy(run.policies)
    values = policy.values(jm.View(experiment.env.observe(jnp.array([-1.0, 1.0]))))
    np.testing.assert_allclose((values / 2 - wage) / prize, 1, atol=0.1)


def test_only_a_recurrent_policy_recalls_a_cue():
    plain, recurrent = (jm.PPO(**SMALL, recurrent=x, centralised_critic=x) for x in (False, True))
    assert last(jm.Experiment(Recall(), plain), 1200, "return") < 0.6
    assert last(jm.Experiment(Recall(), recurrent), 1200, "return") == 1


def test_teams_with_masks_deaths_and_a_centralised_critic():
    experiment = jm.Experiment(Tag(), jm.PPO(**SMALL, discount=0.5, centralised_critic=True))
    run = jm.train(KEY, experiment, 1800, points=1)
    assert run.metrics["prey_return"][-1] > 5.8  # of 6
    assert run.metrics["hunters_return"][-1] > 1.9  # of 2, as one of them plays one step of three
    pooled = run.tables.params.inputs["global_features"].mean
    assert pooled.shape == (3 * 3,)  # the mean, least and greatest of three features


@jm.frozen
class Cliff:
    """Staying pays 1, and jumping pays 2 and kills. Only `live_agents` tells of that."""

    actions, horizon = 2, 8

    def reset(self, key):
        return jnp.ones(2, bool), jnp.int32(0)

    def observe(self, state):
        return jnp.where(state[0], 1.0, jnp.nan)[:, None]

    def live_agents(self, state):
        return state[0]

    def step(self, key, state, actions):
        alive, time = state
        following = alive & (actions == 0), time + 1
        return jm.Step(following, alive * (1.0 + actions), jnp.bool(False), time == 7)


@pytest.mark.parametrize(
    "learner",
    [
        jm.PPO(**SMALL, discount=0.9, recurrent=True),
        jm.SharedDQN(hidden=8, discount=0.9, parallel=32, batch_size=32, replay_size=1024),
    ],
)
def test_a_death_is_a_termination_even_without_the_flag(learner):
    assert last(jm.Experiment(Cliff(), learner, episodes=2), 1500, "return") >= 8


def test_a_network_of_ones_own_gives_the_logits():
    learner = jm.PPO(nn.Dense(2), parallel=64, unroll=2, learning_rate=0.05, epochs=3)
    run = jm.train(KEY, jm.Experiment(Sign(), learner), 200, points=1)
    assert run.metrics["return"][-1] == 1
    assert run.tables.advantages.batches == 100 * 3 * 4  # updates, epochs and minibatches
    with pytest.raises(ValueError, match=r"output must have shape \[batch, actions\]"):
        last(jm.Experiment(Sign(), dataclasses.replace(learner, network=nn.Dense(3))), 2, "return")


class MeanOfBodies(nn.Module):
    @nn.compact
    def __call__(self, seen):
        return nn.Dense(9)(seen.reshape(len(seen), -1, 5).mean(1))


def test_a_network_that_reads_any_size_plays_at_another():
    experiment = jm.Experiment(jm.make("chase"), jm.PPO(MeanOfBodies()), "random")
    params = jax.tree.map(jnp.ones_like, experiment.job.param_shapes("pursuers"))
    policy = experiment.policy(experiment.as_kept({"pursuers": params}))
    np.testing.assert_allclose(policy(jm.View(jnp.ones((5, 30)))), 1 / 9, rtol=1e-5)


def test_moments_weigh_later_batches_more_and_skip_masked_rows():
    rng, moments = np.random.default_rng(0), Moments.empty(2)
    batches = rng.normal([0, 50], [1, 3], (6, 9, 2)) + np.arange(6)[:, None, None]
    for batch in batches:
        moments = moments.add(jnp.asarray([*batch, [np.nan] * 2]), jnp.arange(10) < 9)
    moments = moments.add(jnp.ones((3, 2)), jnp.zeros(3, bool))
    weights = np.repeat([np.prod(np.arange(n + 1, n + 10.0)) for n in range(6)], 9)
    rows = batches.reshape(-1, 2)
    np.testing.assert_allclose(moments.mean, mean := np.average(rows, 0, weights), rtol=1e-5)
    np.testing.assert_allclose(moments.variance, np.average((rows - mean) ** 2, 0, weights), 1e-4)


def test_exploring_starts_mix_the_games_own_with_uniform_ones():
    game = jm.make("soccer", rows=2, cols=3)
    starts = jax.vmap(as_teams(game).with_exploring_starts(0.6).reset)(
        jax.random.split(KEY, 40_000)
    )
    shares = np.bincount(starts, minlength=len(game.initial)) / len(starts)
    np.testing.assert_allclose(shares, 0.4 * game.initial + 0.6 / len(shares), atol=0.007)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gae_lambda": 2}, "gae_lambda"),
        ({"entropy_weight": -1}, "entropy_weight"),
        ({"minibatches": 0}, "minibatches"),
        ({"recurrent": True, "network": nn.Dense(2)}, "takes no network"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        jm.PPO(**settings)
