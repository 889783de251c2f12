import itertools

import jax
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import big_match, random_game
from jaxmarl_minimax.solvers import shapley
from scripts.hard_games import with_forbidden_actions
from scripts.oracles import action_values, shapley_step


def payoff_of(game, row, col):
    """The start value of two policies, by a linear solve."""
    states, joint = len(row), row[:, :, None] * col[:, None, :]
    reward = (joint * action_values(game, np.zeros(states))).sum((1, 2))
    moves = [(joint * action_values(game, unit)).sum((1, 2)) - reward for unit in np.eye(states)]
    return np.asarray(game.initial) @ np.linalg.solve(np.eye(states) - np.transpose(moves), reward)


def test_soccer_has_the_known_kick_off_value_and_satisfies_highs(soccer):
    solution = jm.solve_game(soccer)
    assert solution.converged
    kick_off = solution.values[soccer.initial > 0]
    np.testing.assert_allclose(kick_off, [0.2184844404, -0.2184844404], atol=1e-7)
    np.testing.assert_allclose(shapley_step(soccer, solution.values), solution.values, atol=5e-7)
    assert jm.exploitability(soccer, solution.row) < 1e-6
    assert jm.exploitability(soccer, solution.col, player="col") < 1e-6


@pytest.mark.parametrize("discount", [0.0, 0.5, 0.99])
def test_the_big_match(discount):
    solution = jm.solve_game(big_match(discount))
    assert solution.value == pytest.approx(1 / (2 * (1 - discount)), rel=1e-5)
    assert solution.row[0, 0] == pytest.approx((1 - discount) / (2 - discount), rel=1e-4)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("actions", [(2, 2), (3, 5)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_games_with_illegal_actions_satisfy_highs(seed, actions):
    game = random_game(seed, 12, *actions, illegal=0.3)
    solution = jm.solve_game(game)
    np.testing.assert_allclose(shapley_step(game, solution.values), solution.values, atol=1e-8)
    assert not solution.row[~game.row_legal].any()
    assert not solution.col[~game.col_legal].any()
    assert jm.exploitability(game, solution.row) < 1e-8


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("player", ["row", "col"])
def test_a_best_response_is_the_best_of_all_pure_policies(seed, player):
    game = random_game(seed, 4, 2, 3, illegal=0.2)
    own, other = map(np.array, (game.row_legal, game.col_legal)[:: 1 if player == "row" else -1])
    weights = np.random.default_rng(seed).random(own.shape) * own
    policy = weights / weights.sum(1, keepdims=True)

    def against(reply):
        return payoff_of(game, *((policy, reply) if player == "row" else (reply, policy)))

    pure = [np.eye(other.shape[1])[[*x]] for x in itertools.product(*map(np.flatnonzero, other))]
    worst = (min if player == "row" else max)(map(against, pure))
    response = jm.best_response(game, policy, player=player, start=np.full(4, 50.0))
    assert response.value == pytest.approx(worst, abs=1e-5)
    assert against(np.asarray(response.policy)) == pytest.approx(worst, abs=1e-5)
    loss = abs(jm.solve_game(game).value.item() - worst)
    assert jm.exploitability(game, policy, player=player) == pytest.approx(loss, abs=1e-5)


def test_jit_and_vmap_over_games_and_policies():
    discounts = np.float32([0.3, 0.6, 0.9])
    values = jax.jit(jax.vmap(lambda x: jm.solve_game(big_match(x)).value))(discounts)
    np.testing.assert_allclose(values, 1 / (2 * (1 - discounts)), rtol=1e-6)
    game, heads = jm.make("matching-pennies"), np.linspace(0, 1, 5)
    policies = np.stack([heads, 1 - heads], -1)[:, None]
    mapped = jax.jit(jax.vmap(jm.exploitability, (None, 0)))(game, policies)
    for losses in (mapped, jm.exploitability(game, policies)):
        np.testing.assert_allclose(losses, abs(2 * heads - 1), atol=1e-7)


def test_not_converging_gives_no_answer():
    endless = jm.MarkovGame.from_matrix([[1]], repeated=True, discount=1)
    for game, limit in ((big_match(0.99), 5), (endless, 100)):
        solution = jm.solve_game(game, max_iterations=limit)
        assert not solution.converged
        assert solution.iterations == limit
        assert np.isnan(solution.value)
        assert np.isnan(solution.row).all()
        assert np.isnan(solution.gap)
    response = jm.best_response(random_game(discount=0.99), np.eye(3)[0], max_iterations=1)
    assert not response.converged
    assert np.isnan(response.value)
    assert np.isnan(jm.exploitability(endless, [1]))


def test_newton_steps_bring_a_discount_near_one_within_reach():
    for game in (
        jm.make("soccer", discount=0.999),
        random_game(0, 40, 3, 3, ending=0, discount=0.999),
    ):
        solution = jm.solve_game(game)
        assert solution.iterations < 200
        scale = abs(solution.values).max()
        np.testing.assert_allclose(
            shapley_step(game, solution.values), solution.values, atol=3e-7 * scale
        )


def test_it_converges_even_if_newton_steps_do_harm(monkeypatch):
    monkeypatch.setattr(shapley, "bicgstab", lambda _, change, **options: (-50 * change, None))
    game = big_match(0.9)
    for _ in range(4):  # to a shape that no other test has compiled, or will
        game = with_forbidden_actions(game, 100)
    solution = jm.solve_game(game)
    assert solution.iterations > 200
    assert solution.value == pytest.approx(5, rel=1e-6)


@pytest.mark.parametrize("penalty", [1e6, 1e9])
def test_a_huge_penalty_that_is_never_paid_does_not_loosen_the_answer(penalty):
    game = jm.MarkovGame.from_matrix([[4, 1], [1, 2], [-penalty, -penalty]], repeated=True)
    assert jm.solve_game(game).value == pytest.approx(17.5, abs=1e-4)
    assert jm.best_response(game, [1, 0, 0]).value == pytest.approx(10, abs=1e-4)


def test_a_best_response_at_discount_one_does_not_stall():
    shape = (1, 1, 2, 1)
    reward, ends = np.reshape([0, -1], shape), np.reshape([False, True], shape)
    response = jm.best_response(
        jm.MarkovGame(reward, np.zeros(shape), np.ones(shape), ends, discount=1), [1]
    )
    assert (response.value, response.policy.tolist()) == (-1, [[0, 1]])


def test_discount_one_is_solved_where_the_game_ends():
    game = random_game(0, 12, 2, 2, outcomes=8, discount=1)
    game = game.replace(terminal=game.terminal.at[..., 0].set(True))
    solution = jm.solve_game(game)
    np.testing.assert_allclose(shapley_step(game, solution.values), solution.values, atol=1e-6)
    assert jm.exploitability(game, solution.row) < 1e-5


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([1, 0, 0], "shape"),
        ([0.5, 0.4], "sum to 1"),
        ([1.5, -0.5], "probability"),
        ([0, 1], "illegal"),
    ],
)
def test_bad_policies_are_named(policy, message):
    game = jm.make("matching-pennies").replace(row_legal=[[True, False]])
    with pytest.raises(ValueError, match=message):
        jm.best_response(game, policy)
