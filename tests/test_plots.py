import types

import numpy as np
import PIL.Image
import pytest
import xarray

import jaxmarl_minimax as jm
from jaxmarl_minimax import plots
from jaxmarl_minimax.plots.account import Account
from jaxmarl_minimax.plots.overview import draw_curves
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


def test_the_animation_has_a_frame_for_each_step(tmp_path):
    plots.animate_soccer(tmp_path / "game.gif", [0, 0, 0, 1, 0], [0.2] * 5, steps=7)
    with PIL.Image.open(tmp_path / "game.gif") as gif:
        assert gif.n_frames == 7


def test_labels_are_not_read_as_mathematics(tmp_path):
    with plots.figure(tmp_path / "table.png") as drawing:
        axes = drawing.subplots()
        plots.cross_play(axes, [[0.5, -1]], [r"$\oops$"], ["a", "b"])
    assert [text.get_text() for text in axes.texts] == ["0.50", "-1.00"]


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


def test_any_game_is_animated_and_its_names_stay_text(tmp_path):
    game = jm.MarkovGame.from_matrix([[1, 2], [3, 4]], repeated=True).named(row=[r"$\oops$", "\n"])
    played = jm.rollout(game, ([0.25, 0.75], [0, 1]), episodes=2, horizon=3)
    turns = [move.turns["row"] for move in Account(played.episode(1)).moves]
    assert [turn.probabilities for turn in turns] == [[0.25, 0.75]] * 3
    assert turns[-1].total == sum(2 + 2 * turn.actions[0] for turn in turns)
    plots.animate(tmp_path / "game.gif", played, episode=1)
    with PIL.Image.open(tmp_path / "game.gif") as gif:
        assert gif.n_frames == 4
    with pytest.raises(ValueError, match="episode must be a whole number from 0 to 1"):
        plots.animate(tmp_path / "game.gif", played, episode=2)


def test_a_vector_metric_has_a_line_for_each_component():
    values = np.arange(24).reshape(2, 3, 4)
    curves = xarray.DataArray(values, {"step": [0, 5, 10]}, ["seed", "step", "side"], "counts")
    with plots.figure() as drawing:
        draw_curves(drawing, curves, "mean")
    np.testing.assert_allclose([x.get_ydata() for x in drawing.axes[0].lines], values.mean(0).T)


def test_only_a_render_that_takes_axes_is_a_picture():
    renders = lambda axes, state: None, lambda state: None, "human"
    envs = [types.SimpleNamespace(render=render) for render in renders]
    assert [presentation_of(env).has_picture for env in envs] == [True, False, False]
