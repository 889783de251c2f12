import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.learners.tabular.player import uniform
from jaxmarl_minimax.solvers import mdp
from jaxmarl_minimax.solvers.match import expected_payoff
from jaxmarl_minimax.solvers.occupancy import payoff_between, payoffs
from scripts.hard_games import corridor


def sampled_play(game, row, col, games):
    """Each game's total, or 0 if it was called a draw, and its length."""
    rng, game = np.random.default_rng(0), jax.device_get(game)

    def draw(prob):
        sums = prob.cumsum(-1)
        return (sums <= rng.random((games, 1)) * sums[:, -1:]).sum(-1)

    state, playing = draw(np.tile(game.initial, (games, 1))), np.ones(games, bool)
    total, result, length = np.zeros((3, games))
    while playing.any():
        joint = state, draw(row[state]), draw(col[state])
        outcome = *joint, draw(game.prob[joint])
        ended = playing & game.terminal[outcome]
        total += game.reward[outcome]
        result[ended] = total[ended]
        length += playing
        playing &= ~ended & (rng.random(games) < game.discount)
        state = game.successor[outcome]
    return result, length


@pytest.mark.parametrize("rewards", ["last", "whole", "real"])
def test_rates_match_sampled_play(rewards):
    game, rng = random_game(0, 8, 2, 3, ending=0.2), np.random.default_rng(1)
    kinds = {"last": game.reward * game.terminal, "whole": (3 * game.reward).round()}
    game = game.replace(reward=kinds.get(rewards, game.reward))
    row, col = rng.dirichlet(np.ones(2), 8), rng.dirichlet(np.ones(3), 8)
    score, (result, length) = jm.match(game, row, col), sampled_play(game, row, col, 50_000)
    assert score.exact == (rewards != "real")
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


def test_the_winner_of_goofspiel_has_the_most_points():
    """Bidding each prize's own value, against every order of the other's cards."""
    game, orders = (
        jm.make("goofspiel", cards=4),
        np.array(list(itertools.permutations(range(1, 5)))),
    )
    prizes = np.array([state[3] for state in game.names.states])
    bids = np.eye(4)[prizes - 1] * game.row_legal
    bids = np.where(bids.any(1, keepdims=True), bids, uniform(game.row_legal))
    score = jm.match(game, bids, uniform(game.col_legal))
    totals = (np.arange(1, 5) * np.sign(np.arange(1, 5) - orders)).sum(1)
    assert score.exact
    assert (score.win, score.loss) == pytest.approx(((totals > 0).mean(), (totals < 0).mean()))


@pytest.mark.parametrize(
    ("prizes", "discount", "win", "loss"),
    [
        ([2, -1], 1, 1, 0),
        ([-2, 3], 0.5, 0.5, 0),
        ([0.1, 0.2, -0.3], 1, 0, 0),
        ([1 / 3, 1 / 3, 1 / 3, -1], 1, 0, 0),
        ([np.pi, np.e, -np.pi, -np.e], 1, 0, 0),
        ([1e9, -1, -1e9], 1, 0, 1),
        ([37.7, 13.68, 16.77, 11.48, -79.63], 1, 0, 0),
        ([5e6, -4999999], 1, 1, 0),
    ],
)
def test_the_undiscounted_total_decides(prizes, discount, win, loss):
    for play in (jm.match, jax.jit(jm.match)):
        score = play(corridor(prizes, discount), np.array([1, 0]), np.array([1, 0]))
        assert (score.win, score.loss, score.exact) == (win, loss, True)


@pytest.mark.parametrize("discount", [0, 0.6, 0.999])
@pytest.mark.parametrize("scale", [1e-20, 1e9])
def test_a_pairs_payoff_is_the_linear_systems(discount, scale):
    rng = np.random.default_rng(1)
    transition = rng.dirichlet(np.ones(6), (6, 3, 2)) * (rng.random((6, 3, 2, 6)) < 0.4)
    transition += 0.5 * np.eye(6)[:, None, None]
    transition /= transition.sum(-1, keepdims=True)
    reward = scale * rng.normal(1, 1, (6, 3, 2))
    game = jm.MarkovGame.from_dense(reward, transition, discount=discount)
    row, col = np.eye(3)[rng.integers(3, size=6)], rng.dirichlet(np.ones(2), 6)
    paid, moves = (np.einsum("sa,sb,sab...->s...", row, col, x) for x in (reward, transition))
    expected = np.linalg.solve(np.eye(6) - float(game.discount) * moves, paid)[0]

    row, col = jnp.float32(row), jnp.float32(col)
    bounds = jm.best_response(game, row).values, jm.best_response(game, col, player="col").values
    found, _ = _expected_payoff(game, row, col, bounds, bounds[0], 1e-5, False)
    assert found == pytest.approx(expected, rel=3e-5, abs=0)
    backup = mdp.Model.of(game, False).backup
    assert np.isfinite(payoff_between(game, backup, row, col, *bounds, 1e-5))


def test_one_flow_gives_a_rare_payoff_and_one_that_is_out_of_reach():
    """Each step goes on with chance 1e-5, or else starts again. Nothing leads to the last state."""
    moves = np.eye(6)[[1, 2, 3, 4, 0, 5]] * 1e-5 + np.eye(6)[0] * (1 - 1e-5)
    game = jm.MarkovGame.from_dense(np.ones((6, 1, 1)), moves[:, None, None], discount=0.99)
    only, backup = jnp.ones((6, 1)), mdp.Model.of(game, False).backup
    rewards = [jnp.eye(6)[state, None, None] for state in (0, 4, 5)]
    first = np.linalg.inv(np.eye(6) - float(game.discount) * moves)[0, 0]
    found = payoffs(game, backup, rewards, 1e-7, only, only)
    np.testing.assert_allclose(found, [first, first * 0.99e-5**4, 0], rtol=1e-5)


def test_a_pairs_payoff_is_left_to_backups_where_pushing_is_slow():
    """Play goes round a ring, against the order of the sweeps."""
    states, discount = 40, np.float32(0.999)
    moves = np.roll(np.eye(states), -1, 1)[:, None, None]
    game = jm.MarkovGame.from_dense(np.eye(states)[0, :, None, None], moves, discount=discount)
    only, bounds = jnp.ones((states, 1)), (jnp.full(states, 10.0), jnp.full(states, 1000.0))
    assert np.isnan(
        payoff_between(game, mdp.Model.of(game, False).backup, only, only, *bounds, 1e-5)
    )
    found, _ = _expected_payoff(game, only, only, bounds, bounds[0], 1e-5, False)
    assert found == pytest.approx(1 / (1 - float(discount) ** states), rel=3e-5)


_expected_payoff = jax.jit(expected_payoff, static_argnums=(5, 6))
