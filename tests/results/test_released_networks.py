"""Folders that 0.1.0 wrote. The expected figures are what its own policies gave."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.soccer import State, positions


def test_a_pursuit_loads_whole():
    result = jm.load(Path(__file__).with_name("format-1-pursuit"))
    assert set(result.metrics) == {"clean", "distance", "return", "spacing_cv", "weight_norm"}
    policy, seen = result.policy(1), [[2, 0, -2, 0], [0, -2, 0, 2], [0.3, 0.1, 4, 1]]
    assert policy(seen).tolist() == [5, 3, 7]
    np.testing.assert_allclose(policy.q_values(seen)[:, 0], [-4.616, -4.616, -2.93542], atol=1e-4)
    experiment = result.experiment()
    assert (experiment.env.agents, experiment.learner.discount, experiment.episodes) == (3, 0.85, 4)


def test_a_pursuit_keeps_the_scales_that_it_was_trained_with():
    experiment = jm.load(Path(__file__).with_name("format-1-pursuit")).experiment()
    assert (experiment.env.unit, experiment.learner.normalise) == (1, False)


def test_large_soccer_loads_whole():
    result = jm.load(Path(__file__).with_name("format-1-large-soccer"))
    assert set(result.metrics) == {"against_random", "value"}
    prob = result.policy(0)(State(*jnp.int32([5, 6, 0])))
    np.testing.assert_allclose(prob, [0.14392, 0, 0, 0.02257, 0.83352], atol=1e-4)
    assert (result.experiment().env.rows, result.experiment().learner.hidden) == (3, (4,))
    with pytest.raises(ValueError, match="kept no network for col"):
        result.policy(0, player="col")


def test_a_large_soccer_policy_plays_on_the_tables_of_its_pitch():
    policy = jm.load(Path(__file__).with_name("format-1-large-soccer")).policy(0)
    rules = policy.team.game
    table = jax.vmap(policy)(State(*jnp.int32(positions(rules.rows * rules.cols))))
    game = jm.make("soccer", rows=rules.rows, cols=rules.cols)
    found, expected = (jm.match(game, x, "random").value.item() for x in (policy, table))
    assert found == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ValueError, match=r"features of shape \[\(39,\)\]"):
        jm.match(jm.MarkovGame.from_matrix(np.eye(5)), policy, "random")
