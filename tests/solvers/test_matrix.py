import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import jaxmarl_minimax as jm
from scripts.families import FAMILIES, allowed_gap, relative_gap
from scripts.oracles import highs

SHAPES = [(1, 1), (1, 4), (3, 1), (2, 2), (2, 3), (5, 5), (7, 4), (10, 10), (14, 32), (70, 60)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_gap_is_as_promised_on_every_family(shape, dtype):
    count = min(100_000 // np.prod(shape), 3000)
    for name, family in FAMILIES.items():
        games = family(np.random.default_rng(1), (count, *shape)).astype(dtype)
        with jax.enable_x64(dtype == np.float64):
            solution = jax.device_get(jm.solve_matrix(games))
        gaps, spread = relative_gap(games, solution.row, solution.col), np.ptp(games, (1, 2))
        assert solution.value.dtype == solution.row.dtype == dtype
        assert gaps.max() <= allowed_gap(name, dtype), name
        assert (abs(solution.gap - gaps * spread) <= 1e-6 * spread).all(), name


@pytest.mark.parametrize("shape", [(2, 2), (5, 5), (7, 4)], ids=str)
def test_values_match_highs(shape):
    rng = np.random.default_rng(2)
    games = np.concatenate([family(rng, (12, *shape)) for family in FAMILIES.values()]).astype(
        np.float32
    )
    for game, value in zip(games, np.asarray(jm.solve_matrix(games).value), strict=True):
        low, spread = float(game.min()), float(np.ptp(game)) or 1.0
        exact = low + spread * highs((game.astype(float) - low) / spread)
        assert abs(float(value) - exact) <= 1e-5 * spread + np.spacing(abs(value))


@pytest.mark.parametrize("batch", [(15,), (17,), (3, 7), (0,)], ids=str)
def test_a_batch_of_2x2_games_of_any_shape(batch):
    games = np.random.default_rng(0).random((*batch, 2, 2), np.float32)
    expected = np.reshape([highs(game) for game in games.reshape(-1, 2, 2)], batch)
    for solve in (jm.solve_matrix, jax.vmap(jm.solve_matrix)):
        np.testing.assert_allclose(solve(games).value, expected, atol=1e-6)


def test_every_pattern_of_ties_and_saddles_at_2x2():
    games = np.reshape(list(itertools.product(range(4), repeat=4)), (-1, 2, 2))
    solution = jm.solve_matrix(games)
    np.testing.assert_allclose(solution.value, [highs(game) for game in games], atol=1e-6)
    assert relative_gap(games, solution.row, solution.col).max() < 1e-6


@pytest.mark.parametrize(
    ("payoff", "value", "row"),
    [
        ([[-2, 3], [3, -4]], 1 / 12, [7 / 12, 5 / 12]),
        (np.array([[1, 0], [0, 2]]) + 2**25, 2**25, [2 / 3, 1 / 3]),
        ([[3, 5], [1, 9]], 3, [1, 0]),
        ([[0, -1, 1], [1, 0, -1], [-1, 1, 0]], 0, [1 / 3] * 3),
        (np.diag([1, 2, 4]), 4 / 7, [4 / 7, 2 / 7, 1 / 7]),
        (np.eye(3, dtype=np.longdouble), 1 / 3, [1 / 3] * 3),
        (np.eye(3, dtype=">f4"), 1 / 3, [1 / 3] * 3),
        (np.eye(3, dtype=bool), 1 / 3, [1 / 3] * 3),
        (jnp.eye(3, dtype=jnp.bfloat16), 1 / 3, [1 / 3] * 3),
        (np.array([[127, -128], [-128, 127]], np.int8), -0.5, [0.5, 0.5]),
        ([[3e38, -3e38], [-3e38, 3e38]], 0, [0.5, 0.5]),
        ([[3e38, -3e38, 3e38], [-3e38, 3e38, 3e38]], 0, [0.5, 0.5]),
    ],
)
def test_known_answers(payoff, value, row):
    solution = jm.solve_matrix(payoff)
    assert solution.value == pytest.approx(value, abs=1e-7 * float(np.max(payoff)))
    np.testing.assert_allclose(solution.row, row, atol=1e-6)


@given(
    arrays(np.float32, (4, 3), elements=st.integers(-50, 50)),
    st.integers(-99, 99),
    st.permutations(range(4)),
)
def test_the_value_follows_shifts_orders_and_sides(payoff, shift, order):
    value = float(jm.solve_matrix(payoff).value)
    assert jm.solve_matrix(2 * payoff[order] + shift).value == pytest.approx(
        2 * value + shift, abs=1e-4
    )
    assert jm.solve_matrix(-payoff.T).value == pytest.approx(-value, abs=1e-4)


@pytest.mark.parametrize("shape", [(2, 2), (3, 4), (1, 1)], ids=str)
def test_a_non_finite_payoff_spoils_its_own_game_alone(shape):
    spoilt = list(itertools.product([np.nan, np.inf, -np.inf], np.ndindex(shape)))
    games = np.random.default_rng(0).random((len(spoilt) + 1, *shape))
    for game, (poison, place) in zip(games, spoilt, strict=False):
        game[place] = poison
    for field in jax.tree.leaves(jm.solve_matrix(games)):
        assert np.isnan(field[:-1]).all()
        assert np.isfinite(field[-1]).all()


@pytest.mark.parametrize("shape", [(2, 2), (3, 4)], ids=str)
def test_transformations_agree(shape):
    games = np.random.default_rng(0).random((2, 3, *shape), np.float32)
    expected = jm.solve_matrix(games)
    assert expected.col.shape == (2, 3, shape[1])
    scanned = jax.lax.scan(lambda _, x: (None, jm.solve_matrix(x)), None, games)[1]
    mapped = jax.jit(jax.vmap(jax.vmap(jm.solve_matrix), in_axes=1, out_axes=1))(games)
    for solution in (scanned, mapped):
        np.testing.assert_allclose(solution.row, expected.row, atol=1e-6)


@pytest.mark.parametrize("shape", [(2, 2), (4, 3)], ids=str)
def test_the_gradient_matches_finite_differences_of_highs(shape):
    games = np.random.default_rng(3).normal(size=(4, *shape))
    gradients = jax.jit(jax.vmap(jax.grad(lambda x: jm.solve_matrix(x).value)))(games)
    nudges = 1e-5 * np.eye(games[0].size).reshape(-1, *shape)
    expected = [[(highs(x + nudge) - highs(x - nudge)) / 2e-5 for nudge in nudges] for x in games]
    np.testing.assert_allclose(gradients.reshape(4, -1), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("payoff", "message"),
    [
        ([1, 2], "shape"),
        (np.ones((3, 0)), "shape"),
        ([[1, 2], [3]], "ragged"),
        ([[1j]], "real"),
        ([["a"]], "real"),
    ],
)
def test_bad_payoffs_are_named(payoff, message):
    with pytest.raises(ValueError, match=message):
        jm.solve_matrix(payoff)
