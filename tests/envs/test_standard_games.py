import itertools

import jax
import numpy as np
import pytest

import jaxmarl_minimax as jm
from scripts.oracles import highs


def test_oshi_zumo_has_openspiels_states_and_values():
    values = jm.solve_game(jm.make("oshi-zumo", coins=5, size=2)).values
    assert len(values) == 109
    assert abs(values).mean() == pytest.approx(0.5504587156, abs=1e-6)


def test_tables_are_as_the_plain_rules_list_them():
    def outcomes(table, a, b):
        row, col, deck, prize = table
        hands = [tuple(x for x in hand if x != card) for hand, card in ((row, a), (col, b))]
        after = [(*hands, tuple(x for x in deck if x != card), card) for card in deck] or [None]
        return [(1 / len(after), prize * np.sign(a - b), x) for x in after]

    suit = 1, 2, 3, 4
    start = {(suit, suit, tuple(x for x in suit if x != prize), prize): 0.25 for prize in suit}
    plain = jm.MarkovGame.from_rules(start, outcomes, suit, suit, legal=lambda x: x[:2], discount=1)
    game = jm.make("goofspiel", cards=4)
    jax.tree.map(np.testing.assert_array_equal, game, plain)
    assert game.names.states == plain.names.states


def test_blotto_pays_for_the_majority_of_fields():
    payoff = jm.make("blotto", troops=3, fields=3).reward[0, :, :, 0]
    assert payoff.shape == (10, 10)
    # All three on one field lose to one on each, and draw with two and one on another pair.
    assert (payoff[0, 4], payoff[0, 1], payoff[4, 0]) == (-1, 0, 1)
    np.testing.assert_array_equal(payoff, -payoff.T)


def test_kuhn_poker_in_normal_form():
    def hand(first, second, stake):
        """`first` is (bet, call) and `second` is (call, bet); `stake` is +1 if first is higher."""
        if first[0]:
            return 2 * stake if second[0] else 1
        return (2 * stake if first[1] else -1) if second[1] else stake

    plans = list(itertools.product(itertools.product((0, 1), repeat=2), repeat=3))
    deals = list(itertools.permutations(range(3), 2))
    payoff = [
        [np.mean([hand(x[i], y[j], np.sign(i - j)) for i, j in deals]) for y in plans]
        for x in plans
    ]
    assert highs(payoff) == pytest.approx(-1 / 18)
    assert jm.solve_matrix(payoff).value == pytest.approx(-1 / 18, abs=1e-6)


def test_a_mirrored_game_has_the_opposite_values():
    game = jm.make("random", states=10, rows=2, cols=3, illegal=0.3)
    np.testing.assert_allclose(
        jm.solve_game(game.mirrored()).values, -jm.solve_game(game).values, atol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("random", {"states": 10**9}),
        ("goofspiel", {"cards": 13}),
        ("blotto", {"troops": 99, "fields": 9}),
    ],
)
def test_games_too_large_to_list_are_refused(name, options):
    with pytest.raises(ValueError, match="must be a whole number from"):
        jm.make(name, **options)
