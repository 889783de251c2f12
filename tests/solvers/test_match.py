import jax
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game


def sampled_play(game, row, col, games):
    """Each game's last reward, or 0 if it was called a draw, and its length."""
    rng, game = np.random.default_rng(0), jax.device_get(game)

    def draw(prob):
        sums = prob.cumsum(-1)
        return (sums <= rng.random((games, 1)) * sums[:, -1:]).sum(-1)

    state, playing = draw(np.tile(game.initial, (games, 1))), np.ones(games, bool)
    result, length = np.zeros(games), np.zeros(games)
    while playing.any():
        joint = state, draw(row[state]), draw(col[state])
        outcome = *joint, draw(game.prob[joint])
        ended = playing & game.terminal[outcome]
        result[ended] = game.reward[outcome][ended]
        length += playing
        playing &= ~ended & (rng.random(games) < game.discount)
        state = game.successor[outcome]
    return result, length


def test_exact_rates_match_sampled_play():
    game, rng = random_game(0, 8, 2, 3, ending=0.2), np.random.default_rng(1)
    row, col = rng.dirichlet(np.ones(2), 8), rng.dirichlet(np.ones(3), 8)
    score, (result, length) = jm.match(game, row, col), sampled_play(game, row, col, 50_000)
    rates = [(np.sign(result) == sign).mean() for sign in (1, -1, 0)]
    np.testing.assert_allclose([score.win, score.loss, score.draw], rates, atol=0.01)
    assert score.games_decided(length.sum()) == pytest.approx(np.count_nonzero(result), rel=0.02)


def test_cross_play_of_pure_strategies_is_the_payoff_matrix():
    payoff = [[3, -1, 0], [-2, 4, 1]]
    score = jm.match(
        jm.MarkovGame.from_matrix(payoff), np.eye(2)[:, None, None], np.eye(3)[:, None]
    )
    np.testing.assert_array_equal(score.value, payoff)
    np.testing.assert_array_equal(score.win - score.loss, np.sign(payoff))
