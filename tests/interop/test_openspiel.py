import itertools
import json
import os
import sys

import numpy as np
import pyspiel
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.soccer import positions
from jaxmarl_minimax.interop import openspiel_listing, openspiel_replay
from scripts.check_openspiel import compare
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
        ("goofspiel(points_order=descending)", "too large to list"),
        ("blotto(coins=30,fields=5)", "too large to list"),
        ("markov_soccer(horizon=1000)", "with a horizon of 1,000, the game is too large"),
        ("markov_soccer(horizon=1)", "can end before anyone moves"),
        ("add_noise(epsilon=0.1,seed=1,game=markov_soccer())", "hides something.*rewards differ"),
        ("socer", "Unknown game 'socer'"),
        ("goofspiel(cards=3)", "Unknown parameter 'cards'"),
    ],
)
def test_other_games_are_refused_with_the_reason_and_nothing_else(capfd, name, message):
    with pytest.raises(ValueError, match=message) as refusal:
        jm.make(f"openspiel:{name}")
    assert str(refusal.value).startswith(f"openspiel:{name}: ")
    assert "\n" not in str(refusal.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "name",
    [
        "markov_soccer(horizon=6)",
        "oshi_zumo(coins=6,size=2,horizon=3)",
        "laser_tag(zero_sum=true,grid=S.S,horizon=7)",
        "laser_tag(zero_sum=true,grid=S.S,horizon=-1)",
        "capture_the_flag(grid=a..\n..b,horizon=8)",
        "capture_the_flag(grid=a..\n..b)",
        "misere(game=oshi_zumo(coins=4,horizon=2))",
        "start_at(history=2;7;0,game=markov_soccer(horizon=5))",
        "add_noise(epsilon=0.000001,seed=2,game=markov_soccer(horizon=3))",
        "repeated_game(stage_game=matrix_brps(),num_repetitions=3)",
    ],
)
def test_random_episodes_match_move_by_move(name):
    source = pyspiel.load_game(name)
    compare(source, jm.make(source), episodes=30)


def uniform_value(game):
    return jm.match(game, *(x / x.sum(1, keepdims=True) for x in (game.row_legal, game.col_legal)))


def mean_return(state):
    """Of uniform play, over OpenSpiel's own tree."""
    if state.is_terminal():
        return state.returns()[0]
    children = []
    for move in itertools.product(state.legal_actions(0), state.legal_actions(1)):
        children.append(state.clone())
        children[-1].apply_actions(move)
    return np.mean([mean_return(child) for child in children])


def test_noise_is_that_of_the_same_game_object():
    name = "add_noise(epsilon=1.0,seed=1,game=oshi_zumo(coins=4,size=1,min_bid=1))"
    source = pyspiel.load_game(name)
    value = uniform_value(jm.make(source)).value
    assert value == pytest.approx(mean_return(source.new_initial_state()), abs=1e-6)


def test_the_horizon_pays_what_openspiel_pays_there():
    game = jm.make("openspiel:oshi_zumo(coins=3,horizon=1)")
    bids = np.arange(4)
    np.testing.assert_array_equal(game.reward[0, :, :, 0], np.sign(bids[:, None] - bids))
    assert game.terminal.all()


def test_names_hold_the_move_number_only_where_it_matters():
    def states(parameters):
        return jm.make(f"openspiel:oshi_zumo(coins=4,size=1,{parameters})").names.states

    assert states("horizon=9")[0] == ("Coins: 4 4, Field: #.W.#\n", 0)
    assert set(states("min_bid=1,horizon=9")) == set(states("min_bid=1"))


def test_a_horizon_too_long_to_list_is_dropped_if_the_discount_hides_it():
    name = "openspiel:oshi_zumo(coins=5,size=2,horizon=10000000)"
    assert len(jm.make(name, discount=0.9).initial) == 109
    with pytest.raises(ValueError, match="with a horizon of 10,000,000"):
        jm.make(name, discount=0.9999999)


class Scripted(pyspiel.Game):
    """Two actions each. What a state shows and does is given by functions of the moves so far."""

    def __init__(self, length, **rules):
        of = pyspiel.GameType
        kind = of(
            *("scripted", "Scripted", of.Dynamics.SIMULTANEOUS, of.ChanceMode.DETERMINISTIC),
            *(of.Information.PERFECT_INFORMATION, of.Utility.ZERO_SUM, of.RewardModel.TERMINAL),
            *(2, 2, False, False, False, False, {}),
        )
        super().__init__(kind, pyspiel.GameInfo(2, 0, 2, -1.0, 1.0, 0.0, length), {})
        self.rules = {
            "text": lambda moves: "",
            "over": lambda moves: len(moves) == length,
            "legal": lambda moves: [0, 1],
            "row": lambda moves: 0.0,
            "col": lambda moves: -self.rules["row"](moves),
        } | rules

    def new_initial_state(self):
        return ScriptedState(self)


class ScriptedState(pyspiel.State):
    def __init__(self, game):
        super().__init__(game)
        self.moves = ()

    def rule(self, name):
        return self.get_game().rules[name](self.moves)

    def current_player(self):
        return pyspiel.PlayerId.TERMINAL if self.is_terminal() else pyspiel.PlayerId.SIMULTANEOUS

    def _legal_actions(self, player):
        return self.rule("legal")

    def _apply_actions(self, actions):
        self.moves += (tuple(actions),)

    def _action_to_string(self, player, action):
        return "HT"[action]

    def is_terminal(self):
        return self.rule("over")

    def returns(self):
        return [self.rule("row"), self.rule("col")]

    def __str__(self):
        return self.rule("text")


@pytest.mark.parametrize(
    ("rules", "states"),
    [
        ({"row": lambda moves: float(moves[2:3] == ((1, 0),))}, 4),  # a hidden move number
        (
            {"row": lambda moves: float(moves == ((1, 0), (0, 1), (1, 1), (1, 0)))},
            85,
        ),  # one history
        ({"legal": lambda moves: [1] if moves[:1] == ((1, 1),) else [0, 1]}, 67),
        ({"over": lambda moves: len(moves) == 4 or moves == ((1, 1), (1, 1))}, 80),
    ],
)
def test_what_the_text_hides_is_listed(rules, states):
    source = Scripted(4, **rules)
    compare(source, game := jm.make(source), episodes=30)
    assert len(game.initial) == states
    assert uniform_value(game).value == pytest.approx(mean_return(source.new_initial_state()))


def test_a_limit_that_random_play_never_reaches_is_kept():
    source = Scripted(60, over=lambda moves: len(moves) == 60 or any(map(any, moves)))
    assert len(jm.make(source).initial) == 60


def test_a_declared_length_that_the_game_ignores_is_ignored(monkeypatch):
    monkeypatch.setattr(openspiel_replay, "_OUTCOMES", 200)  # a Python state is slow to copy
    source = Scripted(3, over=lambda moves: moves[-1:] == ((1, 1),))
    assert len(jm.make(source).initial) == 1


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"col": lambda moves: float(len(moves))}, "must be zero-sum, but its returns can be"),
        ({"row": lambda moves: 1.0}, "can pay before anyone moves"),
        ({"legal": lambda moves: [] if moves else [0]}, "has no legal action"),
    ],
)
def test_a_game_that_breaks_its_word_is_refused_by_name(rules, message):
    with pytest.raises(ValueError, match=rf"^openspiel:scripted\(\): .*{message}"):
        jm.make(Scripted(2, **rules))


def test_chance_that_is_not_listed_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="does not always play out the same way"):
        jm.make(Scripted(3, legal=lambda moves: [int(rng.integers(2))] if moves else [0, 1]))


def test_the_replay_reaches_endings_that_random_play_does_not(monkeypatch):
    monkeypatch.setattr(openspiel_replay, "_OUTCOMES", 20)
    monkeypatch.setattr(openspiel_listing, "_MOST_HISTORY_OUTCOMES", 100)
    with pytest.raises(ValueError, match="rewards differ"):
        jm.make("openspiel:add_noise(epsilon=0.1,seed=1,game=capture_the_flag(grid=a...b\n.....))")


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
