import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.sampling import Simulator, choose
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.kernels import kernel
from scripts.oracles import action_values

SHAPE = (2, 2, 3, 2)


def spoilt(value, place, fill):
    table = np.full(SHAPE, fill, float)
    table[place] = value
    return table


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": np.zeros((2, 2, 3))}, r"reward must have shape \[S, A, B, K\]"),
        ({"prob": np.ones((2, 2, 3, 1))}, r"prob must have shape .* not \(2, 2, 3, 1\)"),
        ({"reward": spoilt(np.nan, (1, 0, 2, 1), 0)}, r"reward\[1, 0, 2, 1\] is nan"),
        ({"reward": spoilt(1e39, (0, 0, 0, 0), 0)}, "too large for float32"),
        ({"prob": spoilt(0.4, (0, 1, 2, 0), 0.5)}, r"sum of prob\[0, 1, 2\] is 0.9"),
        ({"prob": spoilt(-0.5, (1, 1, 1, 1), 0.5)}, r"prob\[1, 1, 1, 1\] is -0.5"),
        ({"successor": spoilt(2, (1, 1, 0, 0), 0)}, r"successor\[1, 1, 0, 0\] is 2; .* 0 to 1"),
        ({"successor": spoilt(0.5, (0, 0, 0, 0), 0)}, "successor.* is 0.5"),
        ({"terminal": spoilt(0.5, (0, 0, 0, 0), 0)}, "true or false"),
        ({"col_legal": [[1, 1, 1], [0, 0, 0]]}, r"col_legal\[1\] .* needs a legal action"),
        ({"initial": [0.5, 0.6]}, "sum of initial is 1.1"),
        ({"initial": 2}, "initial must be .* 0 to 1"),
        ({"discount": 1.5}, r"discount must be a number in \[0, 1\], not 1.5"),
    ],
)
def test_construction_names_the_fault_and_its_place(change, message):
    sound = {"reward": np.zeros(SHAPE), "successor": np.zeros(SHAPE), "prob": np.full(SHAPE, 0.5)}
    with pytest.raises(ValueError, match=message):
        jm.MarkovGame(**sound | change)


def test_outcomes_that_cannot_matter_are_not_checked():
    game = jm.MarkovGame(
        reward=[[[[2]], [[9]]]],
        successor=[[[[-1]], [[7]]]],
        prob=[[[[1]], [[0]]]],
        terminal=[[[[True]], [[False]]]],
        row_legal=[[True, False]],
    )
    assert jm.solve_game(game).value == 2


def test_from_dense_keeps_the_nonzeros_and_the_meaning():
    rng = np.random.default_rng(0)
    reward, values = rng.normal(size=(6, 2, 3)), rng.normal(size=6)
    transition = rng.permuted(np.broadcast_to([0.25, 0.75, 0, 0, 0, 0], (6, 2, 3, 6)), axis=-1)
    game = jm.MarkovGame.from_dense(reward, transition, discount=0.5)
    traced = jax.jit(lambda *x: jm.MarkovGame.from_dense(*x, discount=0.5))(reward, transition)
    assert game.prob.shape == (6, 2, 3, 2)
    for built in (game, traced):
        np.testing.assert_allclose(
            action_values(built, values), reward + transition @ values / 2, atol=1e-6
        )
    with pytest.raises(ValueError, match=r"sum of transition\[0, 0, 0\] is 2"):
        jm.MarkovGame.from_dense(reward, 2 * transition)


def test_a_matrix_game_is_one_play_unless_repeated():
    payoff = [[4, 1], [1, 2]]
    assert jm.solve_game(jm.MarkovGame.from_matrix(payoff)).value == 1.75
    repeated = jm.MarkovGame.from_matrix(payoff, repeated=True, discount=0.75)
    assert jm.solve_game(repeated).value == pytest.approx(7)


@pytest.mark.parametrize("count", [4, 12], ids=["compared", "bisected"])
def test_draws_follow_the_probabilities_and_never_a_zero(count):
    prob = np.zeros(count, np.float32)
    prob[1:-1:2] = np.arange(1, count // 2)
    prob[2] = 0.7
    prob /= prob.sum()
    shape = (count, 1, 1, count)
    tables = {"successor": np.broadcast_to(np.arange(count), shape), "terminal": None}
    game = random_game(0, *shape[:3], outcomes=count)
    simulator = Simulator.of(
        game.replace(prob=np.broadcast_to(prob, shape), initial=prob, **tables)
    )

    @kernel
    def draw(bits, simulator, prob):
        return (
            choose(bits, prob),
            simulator.reset(bits),
            simulator.step(bits, *jnp.zeros(3, int)).successor,
        )

    bits = np.linspace(0, 2**32 - 1, 10_000).astype(np.uint32)
    for drawn in jax.vmap(draw, (0, None, None))(bits, simulator, prob):
        assert prob[np.asarray(drawn)].all()
        np.testing.assert_allclose(np.bincount(drawn, minlength=count) / len(bits), prob, atol=2e-4)


def test_a_game_that_jit_closes_over_can_be_changed_and_mirrored():
    game = jm.MarkovGame.from_matrix([[4, 1], [1, 2]], repeated=True)
    value = jax.jit(
        lambda discount: jm.solve_game(game.mirrored().replace(discount=discount)).value
    )
    assert value(0.5) == pytest.approx(-3.5)
