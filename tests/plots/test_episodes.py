"""Soccer's pictures, and the animation of any game, by what their artists hold."""

import types

import numpy as np
import PIL.Image
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax import plots
from jaxmarl_minimax.envs.soccer import positions
from jaxmarl_minimax.plots.account import Account
from jaxmarl_minimax.plots.presentation import presentation_of


def test_the_pitch_shows_the_chosen_positions(soccer):
    exact = jm.solve_game(soccer)
    for has_ball, sign in ((True, 1), (False, -1)):
        with plots.figure() as drawing:
            axes = drawing.subplots()
            plots.pitch(axes, exact.values, exact.row, opponent=(2, 1), has_ball=has_ball)
        shown = axes.images[0].get_array()
        assert shown[1, 3] == pytest.approx(sign * 0.2184844)
        assert np.argwhere(shown.mask).tolist() == [[2, 1]]


def test_the_pitchs_arrows_and_dots_are_the_policy(axes):
    policy = np.random.default_rng(0).dirichlet(np.ones(5), 60)
    plots.pitch(axes, np.zeros(60), policy, opponent=(0, 2), rows=2, cols=3)
    a, b, holder = positions(6)
    *moves, stand = policy[shown := (b == 2) & (holder == 0)].T
    *arrows, dots = axes.collections[:5]
    for drawn, prob, way in zip(arrows, moves, (-1j, 1j, 1, -1), strict=True):  # N, S, E and W
        np.testing.assert_array_equal(drawn.get_offsets() @ [1, 3], a[shown])
        np.testing.assert_allclose(drawn.U + 1j * drawn.V, 0.45 * way * prob)
    np.testing.assert_allclose(dots.get_sizes(), 80 * stand)
    assert (axes.texts[0].get_position(), axes.yaxis_inverted()) == ((2, 0), True)


def test_soccer_is_animated_move_by_move_with_the_ball_and_the_score(film):
    """Each runs along its own row, and whoever has the ball scores with the fourth move."""
    plots.animate_soccer("game.gif", row=np.eye(5)[3], col=np.eye(5)[2], steps=30)
    assert film.steps == list(range(30))
    (axes,), goals = film.drawing.axes, [0, 0]
    for step in film.steps:
        film.show(step)
        places = [shirt.get_position() for shirt in axes.texts]
        assert places == [(3 - step % 4, 1), (1 + step % 4, 2)]
        assert axes.get_title() == f"A {goals[0]} : {goals[1]} B    step {step}"
        goals[places.index(tuple(axes.lines[0].get_xydata()[0].round()))] += step % 4 == 3
    assert min(goals) > 0


def test_a_snapshot_of_soccer_is_the_chosen_step_of_the_chosen_episode(axes, soccer):
    played = jm.rollout(soccer, "random", episodes=3, horizon=4)
    plots.snapshot(axes, played, step=3, episode=2)
    a, b, _ = (x[played.states[2, 3]] for x in positions(20))
    assert [x.get_position() for x in axes.texts] == [(a % 5, a // 5), (b % 5, b // 5)]


@pytest.mark.parametrize(
    ("name", "options", "state", "text", "action"),
    [
        ("big-match", {"horizon": 2}, 4, "row gets 1 for ever", "top"),
        ("blotto", {"troops": 2}, 0, "", "2-0-0"),
        ("oshi-zumo", {"coins": 2, "size": 1, "horizon": 2}, 0, "row [ . W . ] col", "bid 0"),
        ("soccer", {"horizon": 2}, 760 + 324, "(1, 3), B (col) at (2, 1); A has the ball", "N"),
    ],
)
def test_catalogue_games_are_told_in_words(name, options, state, text, action):
    shown = presentation_of(jm.make(name, **options))
    assert (text in shown.state_text(state), shown.action_names("row", 2)[0]) == (True, action)


@pytest.fixture(scope="module")
def played():
    game = jm.MarkovGame.from_matrix([[1, 2], [3, 4]], repeated=True).named(row=[r"$\oops$", "\n"])
    return jm.rollout(game, ([0.25, 0.75], [0, 1]), episodes=2, horizon=3)


def test_any_game_is_animated_and_its_names_stay_text(played, tmp_path):
    turns = [move.turns["row"] for move in Account(played.episode(1)).moves]
    assert [turn.probabilities for turn in turns] == [[0.25, 0.75]] * 3
    assert turns[-1].total == sum(2 + 2 * turn.actions[0] for turn in turns)
    plots.animate(tmp_path / "game.gif", played, episode=1)
    with PIL.Image.open(tmp_path / "game.gif") as gif:
        assert gif.n_frames == 4
    with pytest.raises(ValueError, match="episode must be a whole number from 0 to 1"):
        plots.animate(tmp_path / "game.gif", played, episode=2)


@pytest.mark.parametrize("episode", [0, 1])
def test_each_frame_has_the_strategies_the_drawn_actions_and_the_score(played, film, episode):
    plots.animate("game.gif", played, episode)
    *panels, score = film.drawing.axes
    totals = np.cumsum([0, *played.rewards["row"][episode]])
    for step in range(3):
        film.show(step)
        assert film.drawing.get_suptitle().strip() == f"Move {step + 1}"
        for axes, side, prob in zip(panels, ("row", "col"), ([0.25, 0.75], [0, 1]), strict=True):
            assert [bar.get_width() for bar in axes.patches] == prob
            coloured = [np.ptp(bar.get_facecolor()[:3]) > 0 for bar in axes.patches]
            assert np.flatnonzero(coloured).tolist() == [played.actions[side][episode, step]]
        paid = totals[: step + 2]
        np.testing.assert_array_equal([x.get_ydata() for x in score.lines], [paid, -paid])
    film.show(3)
    assert film.drawing.get_suptitle().strip() == "Cut short after 3 moves"


def test_only_a_render_that_takes_axes_is_a_picture():
    renders = lambda axes, state: None, lambda state: None, "human"
    envs = [types.SimpleNamespace(render=render) for render in renders]
    assert [presentation_of(env).has_picture for env in envs] == [True, False, False]
