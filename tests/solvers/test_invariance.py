"""What must not change an answer: scale, offset, order, side, and dominated actions."""

import jax
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game
from scripts.families import FAMILIES, relative_gap
from scripts.hard_games import corridor, with_forbidden_actions
from scripts.oracles import highs, shapley_step

SHAPES = [(2, 2), (5, 5), (7, 4)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("power", [-145, -120, -61, 1, 70, 123])
def test_a_power_of_two_leaves_matrix_strategies_as_they_were(shape, power):
    games = FAMILIES["small integers"](np.random.default_rng(0), (300, *shape))
    plain, scaled = (jm.solve_matrix(np.float32(games * 2.0**k)) for k in (0, power))
    np.testing.assert_array_equal(scaled.row, plain.row)
    np.testing.assert_array_equal(scaled.col, plain.col)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 0.01), (0, 1e-300), (0, 1e300), (10**18, 1)])
def test_payoffs_that_float32_cannot_hold_are_solved_as_given(shape, offset, unit):
    games = np.random.default_rng(0).integers(1, 20, (10, *shape))
    solution = jm.solve_matrix(offset + games * unit)
    assert relative_gap(games, solution.row, solution.col).max() < 1e-5
    if offset < 2**53:
        exact = [highs(game) for game in games]
        np.testing.assert_allclose((solution.value - offset) / unit, exact, atol=1e-4)


def test_a_dominated_row_does_not_cost_the_value_its_cents():
    payoff = [[1e9 + 0.03, 1e9 - 0.01], [1e9 - 0.02, 1e9 + 0.04], [0, 0]]
    assert jm.solve_matrix(payoff).value - 1e9 == pytest.approx(0.01, abs=1e-6)


def test_the_largest_floats_do_not_overflow():
    assert jm.solve_matrix(1.7e308 * (2 * np.eye(3) - 1)).value.item() == pytest.approx(
        -1.7e308 / 3
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("penalties", [(1e6, 1e6), (1e9, 1e20), (1e20, 1e20), (1e37, 1e3)], ids=str)
def test_dominated_actions_cost_a_matrix_no_accuracy(penalties, dtype):
    rng = np.random.default_rng(0)
    games = np.concatenate([FAMILIES[x](rng, (100, 5, 5)) for x in ("uniform", "signs")])
    games[:, 0] -= penalties[0]
    games[:, :, 0] += penalties[1]
    with jax.enable_x64(dtype == np.float64):
        solution = jax.device_get(jm.solve_matrix(games.astype(dtype)))
    rest = games[:, 1:, 1:].astype(dtype)
    gaps = relative_gap(rest, solution.row[:, 1:], solution.col[:, 1:])
    assert gaps.max() <= (1e-6 if dtype == np.float32 else 1e-12)
    np.testing.assert_allclose(solution.value[::20], [highs(x) for x in rest[::20]], atol=1e-6)


@pytest.mark.parametrize("penalty", [1e9, 1e20])
def test_a_penalty_on_one_pair_of_actions_is_a_deterrent(penalty):
    games = np.random.default_rng(0).uniform(-1, 1, (200, 5, 5)).astype(np.float32)
    games[:, 0, 0] = -penalty
    solution = jm.solve_matrix(games)
    assert solution.gap.max() < 1e-6
    np.testing.assert_allclose(solution.value, jm.solve_matrix(games[:, 1:]).value, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_markov_game_is_the_same_game_in_disguise(seed):
    game = random_game(seed, 12, 3, 3, illegal=0.2, discount=[0.5, 0.9, 0.99, 1][seed], ending=0.1)
    plain = jm.solve_game(game)
    np.testing.assert_allclose(shapley_step(game, plain.values), plain.values, atol=2e-6)
    assert plain.lower <= plain.value <= plain.upper <= plain.lower + 1e-5

    for power in (-100, 100):
        scaled = jm.solve_game(game.replace(reward=game.reward * 2.0**power))
        np.testing.assert_array_equal(scaled.row, plain.row)
        assert scaled.value * 2.0**-power == plain.value
    for penalty in (1e9, 1e20):
        larger = with_forbidden_actions(game, penalty)
        solution = jm.solve_game(larger)
        np.testing.assert_allclose(solution.values, plain.values, atol=2e-6)
        assert solution.gap <= 1e-5
        assert jm.exploitability(larger, solution.col, player="col", solution=solution) <= 1e-5
    mirrored = jm.solve_game(game.mirrored())
    np.testing.assert_allclose(mirrored.values, -plain.values, atol=2e-6)
    order = np.random.default_rng(seed).permutation(12)
    names = "reward", "prob", "terminal", "row_legal", "col_legal", "initial"
    tables = {name: getattr(game, name)[order] for name in names}
    permuted = game.replace(**tables, successor=order.argsort()[game.successor[order]])
    np.testing.assert_allclose(jm.solve_game(permuted).values, plain.values[order], atol=2e-6)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("offset", [1e3, -1e9])
def test_an_offset_leaves_policies_as_they_were(offset):
    game = random_game(0, 12, 2, 2, ending=0)
    plain, shifted = (jm.solve_game(game.replace(reward=game.reward + x)) for x in (0, offset))
    np.testing.assert_allclose(
        shifted.values - 10 * offset, plain.values, atol=1e-13 * abs(offset) * 10
    )
    assert jm.exploitability(game, shifted.row, solution=plain) < 1e-4


@pytest.mark.parametrize(("prize", "discount"), [(1e9, 0.9), (1, 0.8), (1e30, 0.75), (1e9, 1)])
def test_a_distant_prize_does_not_swamp_the_start(prize, discount):
    game = corridor([0] * 199 + [prize], discount)
    exact = prize / 2 * float(game.discount) ** np.arange(199, -1, -1)
    solution = jm.solve_game(game)
    np.testing.assert_allclose(solution.values, exact, rtol=1e-5)
    assert solution.lower <= exact[0] <= solution.upper <= exact[0] * (1 + 1e-4)
    assert jm.best_response(game, [0.75, 0.25]).value == pytest.approx(
        exact[0] / 2, rel=1e-5, abs=0
    )
    assert jm.match(game, [1, 0], [1, 0]).value == pytest.approx(exact[0] * 2, rel=1e-5, abs=0)


@pytest.mark.parametrize("learner", [jm.MinimaxQ, jm.QLearning, jm.JointActionLearner, jm.WolfPHC])
def test_a_power_of_two_leaves_a_learner_as_it_was(learner):
    for game in (random_game(0, 12, 2, 2), random_game(0, 12, 5, 5)):
        plain, *scaled = (
            jm.train(
                jax.random.key(0),
                jm.Experiment(game.replace(reward=game.reward * 2.0**k), learner()),
                30_000,
                points=1,
            )
            for k in (0, -100, -31, 3, 120)
        )
        for run in scaled:
            np.testing.assert_array_equal(run.row, plain.row)
        np.testing.assert_allclose(scaled[0].tables.q * 2.0**100, plain.tables.q, atol=1e-7)
        assert scaled[0].metrics["value"] * 2.0**100 == pytest.approx(plain.metrics["value"].item())


@pytest.mark.parametrize("discount", [0.5, 0.9])
def test_minimax_q_stays_finite_where_values_underflow(discount):
    experiment = jm.Experiment(corridor([0] * 199 + [1], discount))
    assert jm.sweep(experiment, 4, 300_000, points=2, progress=False).finite.all()
