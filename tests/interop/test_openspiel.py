import json
import os
import sys

import numpy as np
import pyspiel
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.soccer import positions
from scripts.oracles import highs


def test_markov_soccer_has_our_soccers_values(run, x64):
    answer = json.loads(run("solve openspiel:markov_soccer --discount 0.9 --json")[1])
    values = dict(zip(answer["names"]["states"], answer["values"], strict=True))
    assert len(values) == 1444
    assert answer["names"]["row"] == ["up", "down", "left", "right", "stand"]
    assert answer["gap"] < 1e-9

    def drawn(a, b, holder):
        pitch = np.full((4, 5), ".")
        pitch.flat[[a, b]] = list("aB" if holder else "Ab")
        return "".join("".join(line) + "\n" for line in pitch[:, ::-1])  # their A scores right

    theirs = [values[drawn(*state)] for state in zip(*positions(20), strict=True)]
    np.testing.assert_allclose(theirs, jm.solve_game(jm.make("soccer")).values, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "states", "mean"),
    [
        ("oshi_zumo(coins=5,size=2)", 109, 0.5504587156),
        ("goofspiel(num_cards=4)", 3028, 0.720046149),
    ],
)
def test_values_match_openspiels_value_iteration(x64, name, states, mean):
    values = np.asarray(jm.solve_game(jm.make(f"openspiel:{name}")).values)
    assert (len(values), abs(values).mean()) == (states, pytest.approx(mean, abs=1e-9))


def test_a_game_object_may_have_sides_of_different_sizes():
    payoff = np.array([[3, -1, 0], [-2, 4, 1]])
    game = jm.make(pyspiel.create_matrix_game("m", "M", ["t", "b"], list("lmr"), payoff, -payoff))
    np.testing.assert_array_equal(game.reward[0, :, :, 0], payoff)
    assert (game.names.row, game.names.col, game.discount) == (("t", "b"), ("l", "m", "r"), 1)


def test_rewards_on_the_way_are_discounted_once_a_move():
    payoff = np.array([[4, 1], [1, 2]])
    stage = pyspiel.create_matrix_game(payoff, -payoff)
    game = jm.make(pyspiel.create_repeated_game(stage, {"num_repetitions": 3}), discount=0.5)
    assert jm.solve_game(game).value == pytest.approx(highs(payoff) * (1 + 0.5 + 0.25))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tic_tac_toe", "must have simultaneous moves"),
        ("matrix_pd", "must be zero-sum"),
        ("matching_pennies_3p", "must have 2 players, not 3"),
        ("goofspiel(imp_info=true)", "must have perfect information"),
        ("goofspiel", "too large to list"),
        ("markov_soccer(horizon=3)", "hides something, such as a move limit"),
        ("socer", "Unknown game 'socer'"),
        ("goofspiel(cards=3)", "Unknown parameter 'cards'"),
    ],
)
def test_other_games_are_refused_with_the_reason_and_nothing_else(capfd, name, message):
    with pytest.raises(ValueError, match=message) as refusal:
        jm.make(f"openspiel:{name}")
    assert "\n" not in str(refusal.value)
    assert capfd.readouterr() == ("", "")


def test_what_openspiel_prints_goes_nowhere(capfd, monkeypatch):
    def noisy(name, load=pyspiel.load_game):
        print("from Python")
        os.write(1, b"from native code")
        return load(name)

    monkeypatch.setattr(pyspiel, "load_game", noisy)
    jm.make("openspiel:matrix_rps")
    os.write(1, b"ours")
    assert capfd.readouterr().out == "ours"


def test_without_the_extra_the_error_gives_the_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    status, _, errors = run("solve openspiel:matrix_rps")
    assert (status, errors.count("\n")) == (2, 1)
    assert "pip install '.[openspiel]'" in errors
