import itertools
from fractions import Fraction

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs import listing
from scripts.oracles import action_values

from_rules = jm.MarkovGame.from_rules


def big_match(state, a, b):
    if state != "open":
        return [(1, state == "won", state)]
    win = (a, b) in [("top", "left"), ("bottom", "right")]
    return [(1, win, "open" if a == "bottom" else "won" if win else "lost")]


@pytest.fixture(scope="module")
def game():
    return from_rules("open", big_match, ["top", "bottom"], ["left", "right"], discount=0.75)


def test_the_big_match_read_by_name(game):
    solution = jm.solve_game(game)
    assert game.values_by_name(solution.values) == pytest.approx({"open": 2, "won": 4, "lost": 0})
    assert game.policy_by_name(solution.row)["open"] == pytest.approx({"top": 0.2, "bottom": 0.8})
    assert game.policy_by_name(solution.col, player="col")["open"]["left"] == pytest.approx(0.5)


def test_names_outlive_copies_but_stay_out_of_jax(game):
    assert game.replace(discount=0.5).names.states == ("open", "won", "lost")
    assert game.mirrored().names.row == ("left", "right")
    renamed = game.named(row="TB")
    assert (renamed.names.row, renamed.names.col) == (("T", "B"), ("left", "right"))
    assert jax.tree.structure(renamed) == jax.tree.structure(game)
    assert jm.make("matching-pennies").policy_by_name([[1, 0]]) == {0: {0: 1, 1: 0}}
    with pytest.raises(ValueError, match=r"\(3, 2, 2\), but the names \(3, 3, 2\)"):
        game.named(row="abc")
    with pytest.raises(ValueError, match="2 row actions are called 'a'"):
        game.named(row="aa")


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1))
def test_listed_tables_mean_what_the_rules_do(seed):
    rng = np.random.default_rng(seed)
    worth, actions = rng.normal(size=8), ("xyz", "uv")
    legal = [[rng.permutation(list(x))[: rng.integers(1, 4)] for x in actions] for _ in worth]
    rules = {
        move: [
            (p, rng.normal(), rng.choice([None, *range(8)]))
            for p in [0, *rng.dirichlet(np.ones(rng.integers(1, 4)))]
        ]
        for move in itertools.product(range(8), *actions)
    }
    start = {5: Fraction(1, 4), 2: 0.75}
    game = from_rules(start, lambda *move: rules[move], *actions, legal=legal.__getitem__)

    q, reached = action_values(game, worth[list(game.names.states)]), set(start)
    for s, state in enumerate(game.names.states):
        assert state in reached
        assert set(game.policy_by_name(game.row_legal)[state]) == set(legal[state][0])
        for a, b in itertools.product(*legal[state]):
            outcomes = rules[state, a, b]
            expected = sum(p * (r + (0 if t is None else 0.9 * worth[t])) for p, r, t in outcomes)
            assert q[s, "xyz".index(a), "uv".index(b)] == pytest.approx(expected, abs=1e-5)
            reached |= {t for p, _, t in outcomes if p}
    assert reached - {None} == set(game.names.states)
    assert game.initial[:2].tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: [(0.9, 0, None)], "the probabilities sum to 0.9"),
        (list, "the probabilities sum to 0,"),
        (lambda: [(-0.5, 0, 0), (1.5, 0, 0)], r".* one item is \(-0.5, 0, 0\)"),
        (lambda: [(1, np.nan, 0)], ".*finite reward"),
        (lambda: (1, 0, None), "the rules must give a list of"),
        (lambda: [(1, 0, [1, 2])], "TypeError: .*unhashable"),
        (lambda: None, "TypeError"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: itertools.repeat((0, 0, None)), "there are over 1,000,000 outcomes"),
    ],
)
def test_a_mistake_names_its_state_and_actions(fault, message):
    def outcomes(state, a, b):
        return fault() if (state, a, b) == (2, "b", "x") else [(1, 0, min(state + 1, 2))]

    with pytest.raises(ValueError, match=f"^in state 2, after 'b' and 'x': {message}"):
        from_rules(0, outcomes, "ab", "xy")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"legal": lambda _: ("a", "")}, "in state 0: the column player has none"),
        ({"legal": lambda _: ("c", "x")}, "in state 0: 'c' is not one of the row actions"),
        ({"start": [0, 1]}, "hashable"),
        ({"start": None}, "cannot be a start"),
        ({"start": {0: 0.5}}, "sum of start is 0.5"),
        ({"start": {"place": (0, 0)}}, "must map states to their probabilities"),
        ({"row_actions": 2}, "row actions must be a list"),
        ({"col_actions": []}, "at least one action"),
    ],
)
def test_bad_arguments_are_named(change, message):
    sound = {"start": 0, "row_actions": "ab", "col_actions": "xy"}
    with pytest.raises(ValueError, match=message):
        from_rules(outcomes=lambda *_: [(1, 0, None)], **sound | change)


def test_a_million_states_list_but_endless_ones_do_not():
    game = from_rules(1, lambda n, a, b: [(1, 0, n + 1 if n < 10**6 else None)], [0], [0])
    assert (game.names.states[-1], game.successor[-2].item()) == (10**6, 10**6 - 1)
    with pytest.raises(ValueError, match=r"never end: it has over 99 states; .* is 99"):
        from_rules(0, lambda n, a, b: [(1, 0, n + 1)], [0], [0], max_states=99)


def test_wide_games_and_swelling_states_are_refused(monkeypatch):
    with pytest.raises(ValueError, match=r"already \(101, 1000, 1000, 1\)"):
        from_rules(0, lambda n, a, b: [(1, 0, b)], range(1000), range(1000))
    monkeypatch.setattr(listing, "_MOST_STATE_BYTES", 2**20)
    with pytest.raises(ValueError, match="states that fill"):
        from_rules("", lambda history, a, b: [(1, 0, history + a)], "a", "b")
