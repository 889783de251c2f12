import numpy as np
import PIL.Image
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax import plots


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
