import jax
import numpy as np
import pytest
from scipy import sparse

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game
from scripts.oracles import shapley_step

CENTS = np.array([[4, 1], [1, 2]]) / 100


@pytest.mark.parametrize(
    "payoff",
    [
        1e9 + CENTS,
        -1e5 + CENTS,
        [*(1e9 + CENTS), [0, 0]],
        10**9 + np.eye(2, dtype=int),
        [*(1e9 + CENTS), [-1e20, 1e9]],
        10**15 + np.array([[3, -1], [-2, 4]]),
        CENTS * 1e-50,
        CENTS * 1e50,
    ],
)
def test_what_float32_cannot_hold_is_refused_and_64_bit_mode_solves_it(payoff):
    with pytest.raises(ValueError, match="64-bit mode"):
        jm.MarkovGame.from_matrix(payoff)
    with jax.enable_x64(True):
        row = jm.solve_game(jm.MarkovGame.from_matrix(payoff)).row[0]
    np.testing.assert_allclose(np.asarray(row), jm.solve_matrix(payoff).row, atol=1e-6)


@pytest.mark.parametrize(
    "payoff",
    [
        1000 + 100 * CENTS + 0.1,
        [[0.1 + 0.2, 0.3]],
        [[100.01, 100.02], [100.03, 100.0]],
        [[1, -1], [-1, 1], [-(10**20)] * 2],
        [*CENTS, CENTS[0] - 1e9],
        [[1e-60, 0.1], [0.1, 1e-200]],
        np.exp(-(np.arange(25.0).reshape(5, 5) ** 2)) - 1,
    ],
)
def test_harmless_rounding_is_not_refused(payoff):
    value = jm.solve_game(jm.MarkovGame.from_matrix(payoff)).value
    assert value == pytest.approx(jm.solve_matrix(payoff).value.item(), rel=1e-6)


def test_a_blurred_start_is_refused_but_not_a_trap_or_a_fair_lottery():
    reward = np.array([CENTS, CENTS - 1e9, CENTS])
    transition = np.broadcast_to(np.eye(3)[:, None, None], (3, 2, 2, 3))
    assert jm.solve_game(jm.MarkovGame.from_dense(reward, transition)).value == pytest.approx(0.175)
    with pytest.raises(ValueError, match="64-bit mode"):
        jm.MarkovGame.from_dense(reward, transition, initial=1)
    bets = [(0.5, 0.1, None), (0.5, -0.1, None)], [(0.25, 0.3, None), (0.75, -0.1, None)]
    game = jm.MarkovGame.from_rules(0, lambda _, a, b: bets[a != b], "HT", "HT")
    assert jm.solve_game(game).value == pytest.approx(0, abs=1e-8)


def in_turn(*rewards, discount=1):
    def outcomes(move, a, b):
        return [(1, rewards[move], move + 1 if move + 1 < len(rewards) else None)]

    return jm.MarkovGame.from_rules(0, outcomes, "a", "b", discount=discount)


def with_a_detour(payoff, *rewards):
    """A matrix game, after one move, whose top left entry goes on to pay `rewards`."""

    def outcomes(move, a, b):
        if move < 1:
            return [(1, 0, 0)] if move else [(1, payoff[a][b], None if a or b else 1)]
        return [(1, rewards[move - 1], move + 1 if move < len(rewards) else None)]

    return jm.MarkovGame.from_rules(-1, outcomes, range(len(payoff)), range(2), discount=1)


def shaped(seed, size):
    """A random game with the same value, by potential-based shaping (Ng et al. 1999)."""
    with jax.enable_x64(True):
        game = jax.device_get(random_game(seed, 20, illegal=0.2))
    potential = size * np.random.default_rng(seed).normal(size=20) * (np.arange(20) > 0)
    following = np.where(game.terminal, 0, potential[game.successor])
    reward = game.reward + 0.9 * following - potential[:, None, None, None]
    return game.replace(reward=reward, initial=0)


@pytest.mark.parametrize(
    "build",
    [
        lambda: in_turn(1e9 + 0.3, -1e9),
        lambda: in_turn(1 + 3e-10, -1),
        lambda: in_turn(-4e8, *[0] * 50, 1e9 + 0.3, -6e8),
        lambda: in_turn(9e8 + 64, -1e9, discount=0.9),  # only the discount is rounded
        lambda: in_turn(1e9 + 33, -1e9, -33),
        lambda: jm.MarkovGame([[[[1e9 + 0.3, -1e9]]]], [[[[0, 0]]]], [[[[0.5, 0.5]]]]),
        lambda: with_a_detour([[0, 0], [0, 1], [-1e20, -1e20]], 1e9 + 40, -1e9),
        *(lambda seed=seed: shaped(seed, 1e8) for seed in range(3)),
    ],
)
def test_rewards_that_cancel_to_what_float32_loses_are_refused(build):
    with pytest.raises(ValueError, match=r"that cancel to .* 64-bit mode"):
        build()


def test_64_bit_mode_keeps_what_is_left_when_rewards_cancel(x64):
    assert jm.solve_game(in_turn(1e9 + 0.3, -1e9)).value == pytest.approx(0.3, abs=1e-6)


@pytest.mark.parametrize(
    "build",
    [
        lambda: in_turn(0.1, 0.2, -0.3),
        lambda: in_turn(1e9, 0.3, -1e9),
        lambda: in_turn(1e9 + 0.3, 0.1, -1e9 - 0.3),
        lambda: in_turn(1e9 + 0.3, -9e8),
        lambda: jm.MarkovGame.from_dense([[[-0.1]], [[0.1]]], [[[[0, 1]]]] * 2, discount=0.5),
        lambda: with_a_detour([[0.1, 1e10 + 0.1], [-1e10 - 0.1, 0.2]], 0.3),
        *(lambda seed=seed: shaped(seed, 10) for seed in range(3)),
    ],
)
def test_rewards_that_cancel_harmlessly_are_not_refused(build):
    rounded = build()
    with jax.enable_x64(True):
        exact = build()
    values = [np.zeros(len(game.initial)) for game in (rounded, exact)]
    for _ in range(3):
        values = [shapley_step(*pair) for pair in zip((rounded, exact), values, strict=True)]
    np.testing.assert_allclose(values[0][0], values[1][0], rtol=1e-4, atol=1e-5)


def test_a_grid_can_vary_the_horizon():
    experiment, grid = jm.Experiment(jm.make("big-match")), {"env.horizon": [1, 3]}
    result = jm.sweep(experiment, 1, 10, grid=grid, points=1, progress=False)
    assert result.policy(0, {"env.horizon": 3}).shape == (9, 2)


def test_a_stored_float32_game_opens_whatever_its_discount(tmp_path):
    game = jm.make("big-match", discount=np.float32(1 - 1e-7))
    jm.save_game(game, tmp_path / "game.npz")
    assert jm.make(tmp_path / "game.npz").discount == game.discount


def test_a_discount_that_float32_would_change_is_refused():
    with pytest.raises(ValueError, match=r"discount .* 64-bit mode"):
        jm.make("big-match", discount=1 - 1e-9)


@pytest.mark.parametrize("junk", [-np.inf, np.inf, np.nan, -1e300])
def test_an_illegal_action_may_hold_anything(junk):
    game = random_game(0, 12, 3, 3, illegal=0.3)
    legal = (game.row_legal[:, :, None] & game.col_legal[:, None, :])[..., None]
    names = "reward", "successor", "prob", "terminal"
    spoilt = {name: np.where(legal, np.asarray(getattr(game, name), float), junk) for name in names}
    assert jm.solve_game(game.replace(**spoilt)).value == jm.solve_game(game).value
    with np.errstate(over="ignore"):
        traced = jax.jit(lambda x: game.replace(reward=x).reward)(np.float32(spoilt["reward"]))
    assert np.isfinite(traced).all()


def test_elsewhere_an_infinity_points_to_the_masks():
    with pytest.raises(ValueError, match=r"payoff\[1, 0\] is -inf.* row_legal"):
        jm.MarkovGame.from_matrix([[1, 2], [-np.inf, 0]])
    with pytest.raises(ValueError, match="leave it out of `legal`"):
        jm.MarkovGame.from_rules(0, lambda *_: [(1, -np.inf, None)], "a", "b")


@pytest.mark.parametrize("form", ["dense", "stacked", "nested", "flat"])
@pytest.mark.parametrize("reward_form", ["dense", "nested"])
def test_rewards_by_next_state_and_sparse_transitions(form, reward_form):
    rng, shape = np.random.default_rng(0), (5, 2, 3, 5)
    weights = (
        rng.random(shape) * (rng.random(shape) < 0.4) + np.eye(5)[rng.integers(5, size=shape[:3])]
    )
    transition, reward = weights / weights.sum(-1, keepdims=True), rng.normal(size=shape)

    def written(table, form):
        nested = [[sparse.csr_matrix(table[:, a, b]) for b in range(3)] for a in range(2)]
        forms = {
            "stacked": sparse.coo_array(table.reshape(30, 5)),
            "flat": [*nested[0], *nested[1]],
        }
        return (forms | {"dense": table, "nested": nested})[form]

    given = written(np.where(transition > 0, reward, -np.inf), reward_form)
    game = jm.MarkovGame.from_dense(given, written(transition, form))
    successor = np.broadcast_to(np.arange(5), shape)
    values = jm.solve_game(game).values
    plain = jm.MarkovGame(reward, successor, transition)
    np.testing.assert_allclose(shapley_step(plain, values), values, atol=2e-6)


def test_a_sparse_game_is_never_made_dense():
    states = 200_000
    onward = sparse.eye_array(states, k=1) + sparse.eye_array(states, k=1 - states)
    game = jm.MarkovGame.from_dense(np.ones((states, 2, 1)), [onward, sparse.eye_array(states)])
    assert game.successor.shape == (states, 2, 1, 1)
    assert game.successor[-1, :, 0, 0].tolist() == [0, states - 1]


@pytest.mark.parametrize("discount", [0.9, 1])
def test_a_horizon_gives_the_values_of_backward_induction(discount):
    game, values = random_game(0, 6, 2, 3, illegal=0.2, discount=discount), [np.zeros(6)]
    for _ in range(4):
        values.insert(0, shapley_step(game, values[0]))
    solution = jm.solve_game(game.with_horizon(4))
    np.testing.assert_allclose(solution.values.reshape(4, 6), values[:-1], atol=1e-6)
    assert solution.value == pytest.approx(values[0] @ np.asarray(game.initial), abs=1e-6)
    traced = jax.jit(lambda x: x.with_horizon(4).successor)(game)
    np.testing.assert_array_equal(traced, game.with_horizon(4).successor)


def test_a_horizon_keeps_names_and_is_refused_past_the_limit():
    game = jm.make("oshi-zumo", coins=2, horizon=3)
    assert game.names.states[len(game.initial) // 3] == (1, (2, 2, 0))
    passing = np.eye(3)[0]
    assert jm.match(game, passing, passing).length == 3
    with pytest.raises(ValueError, match="the longest for this game is"):
        game.with_horizon(10**9)
