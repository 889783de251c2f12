import jax
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.solvers.direct import elimination
from scripts.hard_games import slippery_pursuit, stalling_game, with_forbidden_actions, with_lottery
from scripts.oracles import worst_case, worst_case_in_fractions

GAMES = {
    "soccer 3x4": lambda: jm.make("soccer", rows=3, cols=4, discount=1),
    "soccer": lambda: jm.make("soccer", discount=1),
    "oshi-zumo, 4 coins": lambda: jm.make("oshi-zumo", coins=4),
    "oshi-zumo, 10 coins": lambda: jm.make("oshi-zumo", coins=10),
    "forbidden moves": lambda: with_forbidden_actions(jm.make("oshi-zumo", coins=4), 1e20),
    "pursuit": lambda: slippery_pursuit(4),
    "timed pursuit": lambda: slippery_pursuit(4, timed=True),
}


def from_rules(outcomes, rows, cols):
    return jm.MarkovGame.from_rules(0, outcomes, range(rows), range(cols), discount=1)


def limit_game():
    """n steps are worth 2n / (n + 1), and no policy wins 2 for sure."""
    return from_rules(lambda _, a, b: [(1, 2 * (a != b), 0 if a == b == 1 else None)], 2, 2)


def ring():
    """Play goes round three states. In the first, the row player may end it and win 1."""
    return from_rules(lambda s, a, b: [(1, 1, None) if a > s else (1, 0, (s + 1) % 3)], 2, 1)


@pytest.mark.parametrize("name", GAMES)
def test_linear_solves_confirm_both_bounds_in_every_state(name):
    game = GAMES[name]()
    solution = jax.device_get(jm.solve_game(game))
    lower, upper = worst_case(game, solution.row), worst_case(game, solution.col, "col")
    assert solution.converged
    assert solution.lower <= solution.value <= solution.upper
    assert solution.gap <= 1e-5
    assert solution.lower == pytest.approx(lower @ np.asarray(game.initial), abs=1e-5)
    assert solution.upper == pytest.approx(upper @ np.asarray(game.initial), abs=1e-5)
    np.testing.assert_allclose([lower, upper], [solution.values] * 2, atol=1e-4)


@pytest.mark.parametrize("running", [0, 0.2])
def test_bounds_hold_in_exact_arithmetic(running):
    for seed in range(40):
        game = stalling_game(seed, running)
        solution = jm.solve_game(game)
        assert solution.lower <= worst_case_in_fractions(game, solution.row)[0] + 1e-100
        assert solution.upper >= -worst_case_in_fractions(game.mirrored(), solution.col)[0] - 1e-100
        assert running or (solution.converged and solution.gap <= 1e-4)


@pytest.mark.parametrize("running", [0, 0.2])
def test_slow_policies_are_scored_as_in_exact_arithmetic(running):
    for seed in range(60):
        game, rng = stalling_game(seed, running), np.random.default_rng(seed)
        weights = rng.choice([1, 1, 1e-3, 1e-8, 1e-15, 0], game.row_legal.shape)
        weights[weights.sum(1) == 0] = 1
        policy = np.float32(weights / weights.sum(1, keepdims=True))
        exact = worst_case_in_fractions(game, policy)[0]
        value = jm.best_response(game, policy).value
        # A loop whose drift is within float32's rounding has no value.
        unknown = np.isinf(exact) and np.isnan(value)
        assert unknown or value == pytest.approx(exact, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(("leak", "value"), [(1e-3, 1), (1e-12, 1), (1e-30, 1), (0, 0)])
def test_however_rare_the_way_out_it_is_taken(leak, value):
    game, policy = ring(), [1 - leak, leak]
    assert jm.exploitability(game, policy) == pytest.approx(1 - value, abs=1e-6)
    score = jm.match(game, policy, [1])
    assert (score.value, score.win) == pytest.approx((value, value))
    assert score.length == pytest.approx(3 / leak - 2 if leak else np.inf, rel=1e-5)


def test_a_value_that_is_only_a_limit_gets_bounds():
    solution = jm.solve_game(limit_game())
    assert solution.converged
    assert 2 - 1e-4 <= solution.lower <= 2 * solution.row[0, 1] <= 2 <= solution.upper <= 2 + 1e-6
    assert solution.row[0, 0] > 0


def test_an_endless_state_spoils_only_the_starts_that_cannot_avoid_it():
    game = from_rules(lambda s, a, b: [(1, 2, 1) if s else (1, 1, 1) if b else (1, 3, None)], 1, 2)
    solution = jm.solve_game(game)
    assert (solution.value, solution.values.tolist()) == (3, [3, np.inf])
    trapped = jm.solve_game(game.replace(initial=1))
    assert not trapped.converged
    assert trapped.lower == trapped.upper == np.inf


@pytest.mark.parametrize("penalty", [None, 1e30])
@pytest.mark.parametrize("chance", [1e-9, 1e-20])
def test_a_remote_prize_is_worth_its_expectation(chance, penalty):
    game = jm.make("oshi-zumo", coins=4)
    lottery = with_lottery(game, chance)
    solution = jm.solve_game(with_forbidden_actions(lottery, penalty) if penalty else lottery)
    assert solution.converged
    assert solution.gap < 1e-4
    np.testing.assert_allclose(solution.values[:-4], jm.solve_game(game).values, atol=1e-4)


def test_rounding_does_not_make_fair_play_infinite():
    bet = from_rules(lambda *_: [(0.1, 9, 0), (0.9, -1, 0)], 1, 1)
    payoff = [[0, -1, 2], [1, 0, -3], [-2, 3, 0]]
    for game in (bet, jm.MarkovGame.from_matrix(payoff, repeated=True, discount=1)):
        assert jm.solve_game(game).value == 0


def test_a_probability_too_small_for_float32_is_still_a_way_out():
    assert jm.solve_game(from_rules(lambda *_: [(1e-50, 1, None), (1, 0, 0)], 1, 1)).value == 1


def test_a_total_that_swings_for_ever_has_no_value():
    solution = jm.solve_game(from_rules(lambda s, a, b: [(1, 1 - 2 * s, 1 - s)], 1, 1))
    assert not solution.converged
    assert (solution.lower, solution.upper) == (-np.inf, np.inf)


@pytest.mark.parametrize("x64", [False, True])
def test_direct_methods_run_under_jit_and_vmap(x64):
    with jax.enable_x64(x64):
        game = jm.make("oshi-zumo", coins=4)
        solve = jax.jit(jax.vmap(lambda x: jm.solve_game(game.replace(discount=x))))
        solutions = solve(np.array([0.9, 1]))
        assert solutions.converged.all()
        assert solutions.lower[1] == pytest.approx(jm.solve_game(game).lower.item(), rel=1e-5)
        policies = np.array([[1, 0], [1 - 1e-9, 1e-9]])
        losses = jax.jit(jax.vmap(jm.exploitability, (None, 0)))(ring(), policies)
        np.testing.assert_allclose(losses, [1, 0], atol=1e-9)


def test_curves_at_discount_one_score_policies_that_stall():
    game = jm.make("soccer", rows=2, cols=3, discount=1)
    result = jm.sweep(jm.Experiment(game), 3, 20_000, points=3, progress=False)
    value = jm.solve_game(game).value
    expected = [value - worst_case(game, row) @ game.initial for row in result.policies["row"]]
    np.testing.assert_allclose(result.final.exploitability, expected, atol=1e-4)


def test_a_game_too_large_to_eliminate_gets_no_answer(monkeypatch):
    monkeypatch.setattr(elimination, "_MOST_DENSE_STATES", 0)
    assert not jm.best_response(ring(), [1 - 1e-9, 1e-9]).converged
