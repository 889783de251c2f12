"""Learning curves and heat maps, by what their artists hold."""

import types

import numpy as np
import pytest
import xarray

import jaxmarl_minimax as jm
from jaxmarl_minimax import plots
from jaxmarl_minimax.plots import demo
from jaxmarl_minimax.plots.overview import draw_curves, draw_settings

STEPS = [0, 10, 30]


def skewed(name="score", seeds=11, steps=STEPS, **axes):
    """A metric whose mean is far from its median."""
    coords = {**axes, "seed": range(seeds), "step": steps}
    values = np.random.default_rng(len(name)).lognormal(size=list(map(len, coords.values())))
    return xarray.DataArray(values, coords, list(coords), name)


def assert_shaded(axes, number, middle, low, high):
    np.testing.assert_allclose(axes.lines[number].get_xydata(), np.c_[STEPS, middle])
    x, y = axes.collections[number].get_paths()[0].vertices.T
    ends = [(y[x == step].min(), y[x == step].max()) for step in STEPS]
    np.testing.assert_allclose(ends, np.c_[low, high])


def assert_band(axes, number, curves):
    assert_shaded(axes, number, np.mean(curves.values, 0), *np.quantile(curves, [0.1, 0.9], 0))


def assert_median(axes, number, curves):
    summary = jm.summarize(curves, "median")
    assert_shaded(axes, number, np.median(curves, 0), summary.low, summary.high)


def texts(artists):
    return [x.get_text() for x in artists]


def test_a_band_is_the_mean_and_the_middle_of_the_seeds(axes):
    plots.band(axes, curves := skewed(), "ours", band_label="most")
    assert_band(axes, 0, curves)
    assert axes.get_legend_handles_labels()[1] == ["ours", "most"]


def test_an_interval_is_the_chosen_statistics(axes):
    plots.interval(axes, curves := skewed(), statistic="median")
    assert_median(axes, 0, curves)


@pytest.mark.parametrize("draw", [plots.band, plots.interval])
def test_a_seed_that_is_not_finite_breaks_the_line_and_is_counted(axes, draw):
    curves = skewed()
    curves[3:5, 1:] = np.nan
    draw(axes, curves, "ours")
    assert np.isnan(axes.lines[0].get_ydata()).tolist() == [False, True, True]
    assert axes.lines[0].get_label() == "ours (2 of 11 seeds not finite)"


def test_the_longest_swept_path_has_the_lines_and_the_other_the_panels(drawing):
    curves = skewed(learner=["a", "b"], rate=[0.1, 0.2, 0.4])
    draw_curves(drawing, curves, "median")
    assert [x.get_title() for x in drawing.axes] == ["learner=a", "learner=b"]
    assert drawing.get_suptitle() == "11 seeds: median and its 95% interval"
    for axes, panel in zip(drawing.axes, curves, strict=True):
        assert len(axes.lines) == 3
        assert (texts(axes.get_legend().texts), axes.get_ylabel()) == (
            ["0.1", "0.2", "0.4"],
            "score",
        )
        for number, line in enumerate(panel):
            assert_median(axes, number, line)


def test_a_vector_metric_has_a_line_for_each_component(drawing):
    values = np.arange(24).reshape(2, 3, 4)
    curves = xarray.DataArray(values, {"step": [0, 5, 10]}, ["seed", "step", "side"], "counts")
    draw_curves(drawing, curves, "mean")
    np.testing.assert_allclose([x.get_ydata() for x in drawing.axes[0].lines], values.mean(0).T)


def test_listed_settings_are_each_drawn_against_the_final_score(drawing):
    settings = {"rate": ("point", [1.0, 0.001, 0.1]), "loss": ("point", ["x", "y", "x"])}
    final = skewed(point=range(3)).isel(step=-1).assign_coords(settings)
    draw_settings(drawing, final, list(settings), "median")
    summary = jm.summarize(final, "median")
    for axes, places in zip(drawing.axes, ([1, 0.001, 0.1], [0, 1, 0]), strict=True):
        assert len(axes.lines) == 1
        np.testing.assert_allclose(axes.lines[0].get_xydata(), np.c_[places, np.median(final, 1)])
        bars = np.reshape(axes.collections[0].get_segments(), (3, 4))
        np.testing.assert_allclose(bars, np.c_[places, summary.low, places, summary.high])
    assert [x.get_xscale() for x in drawing.axes] == ["log", "linear"]
    assert texts(drawing.axes[1].get_xticklabels()) == ["x", "y"]


def test_a_heat_map_has_the_first_path_down_and_counts_failures(axes):
    final = skewed(down=[1, 2], across=["a", "b", "c"]).isel(step=-1)
    final[1, 2, :4] = np.nan
    plots.heat_map(axes, final, statistic="median")
    table = np.median(final, -1)
    np.testing.assert_allclose(axes.images[0].get_array().filled(np.nan), table)
    written = {x.get_position(): x.get_text() for x in axes.texts}
    assert (written[1, 0], written[2, 1]) == (f"{table[0, 1]:.3g}", "4 not\nfinite")
    assert (axes.get_ylabel(), *texts(axes.get_yticklabels())) == ("down", "1", "2")
    assert (axes.get_xlabel(), *texts(axes.get_xticklabels())) == ("across", "a", "b", "c")


def test_cross_play_is_white_at_zero_and_its_labels_are_not_read_as_mathematics(tmp_path):
    with plots.figure(tmp_path / "table.png", tmp_path / "table.pdf") as drawing:
        plots.cross_play(axes := drawing.subplots(), [[0.5, -1]], [r"$\oops$"], ["a", "b"])
    assert (axes.images[0].get_array().tolist(), axes.images[0].get_clim()) == (
        [[0.5, -1]],
        (-1, 1),
    )
    assert {x.get_position(): x.get_text() for x in axes.texts} == {(0, 0): "0.50", (1, 0): "-1.00"}
    assert texts(axes.get_xticklabels()) == ["a", "b"]
    assert b"/Type3" not in (tmp_path / "table.pdf").read_bytes()


def result_of(*curves):
    return types.SimpleNamespace(metrics=xarray.merge(curves))


def test_the_demo_draws_each_players_first_action(drawing):
    names = "start_policy", "opponent_start_policy"
    policies = [skewed(x, action=range(2)).transpose(..., "action") for x in names]
    demo.draw_pennies(drawing, result_of(*policies))
    one, *many = drawing.axes
    for number, (axes, policy) in enumerate(zip(many, policies, strict=True)):
        np.testing.assert_array_equal(one.lines[number].get_ydata(), policy[0, :, 0])
        assert_band(axes, 0, policy[..., 0])


def test_the_demo_draws_each_sweeps_exploitability(drawing):
    curves, other = skewed("exploitability"), skewed("value_error")
    demo.draw_soccer(drawing, {"a": result_of(curves, other), "b": result_of(2 * curves, other)})
    (axes,) = drawing.axes
    assert (texts(axes.get_legend().texts), axes.get_yscale()) == (["a", "b"], "log")
    assert_band(axes, 0, curves)
    assert_band(axes, 1, 2 * curves)


def test_the_demo_draws_the_swarms_curves_beside_the_scripted_scores(drawing, monkeypatch):
    scripted, other, fields = {"clean": 0.7, "distance": 0.2}, {"clean": 0, "distance": 1}, []
    monkeypatch.setattr(demo, "evaluate", lambda _, x: scripted if x == "scripted" else other)
    monkeypatch.setattr(demo, "action_field", lambda *args: fields.append(args))
    result = result_of(skewed("clean"), skewed("distance"))
    result.experiment, result.policy = lambda part: part, lambda: "policy"
    demo.draw_pursuit(drawing, result)
    for axes, (name, score) in zip(drawing.axes, scripted.items(), strict=False):
        assert_band(axes, 0, result.metrics[name])
        assert axes.lines[1].get_ydata() == [score, score]
    assert fields == [(drawing.axes[2], "env", "policy")]
