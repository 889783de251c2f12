import jax
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game

KEY = jax.random.key(0)


def test_wolf_phc_approaches_a_lopsided_equilibrium_in_self_play():
    game = jm.MarkovGame.from_matrix([[4, 0], [1, 2]])
    policies = jm.sweep(jm.Experiment(game, jm.WolfPHC()), 8, 1_000_000, progress=False).policies
    assert abs(policies["row"][:, 0, 0] - 0.2).mean() < 0.03
    assert abs(policies["col"][:, 0, 0] - 0.4).mean() < 0.03


@pytest.mark.parametrize("baseline", [jm.QLearning, jm.JointActionLearner, jm.WolfPHC])
def test_baselines_find_the_best_response_to_a_fixed_opponent(baseline):
    game = random_game(1, 6, 3, 4)
    fixed = np.random.default_rng(0).dirichlet(np.ones(4), 6)
    run = jm.train(KEY, jm.Experiment(game, baseline(), fixed), 1_000_000, points=1)
    best = jm.best_response(game, fixed, player="col")
    assert best.value - jm.solve_game(game).value > 1
    assert best.value - jm.match(game, run.row, fixed).value < 0.03
    np.testing.assert_allclose(run.tables.values, best.values, atol=0.1)


@pytest.mark.parametrize(
    "players", [(jm.MinimaxQ, jm.QLearning), (jm.JointActionLearner, jm.WolfPHC)]
)
def test_no_learner_plays_an_illegal_action(players):
    game = jm.make("oshi-zumo")
    learner, opponent = (player(initial_value=1.0) for player in players)
    run = jm.train(KEY, jm.Experiment(game, learner, opponent), 100_000, points=1)
    for tables, legal in ((run.tables, game.row_legal), (run.opponent_tables, game.col_legal)):
        assert tables.visits[legal].sum() == 100_000
        assert not tables.policy[~legal].any()
        np.testing.assert_allclose(tables.policy.sum(1), 1, atol=1e-5)
