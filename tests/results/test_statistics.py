import csv

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
import scipy.stats
import xarray

import jaxmarl_minimax as jm
from jaxmarl_minimax import plots
from jaxmarl_minimax.plots.overview import draw_curves
from jaxmarl_minimax.results import export
from jaxmarl_minimax.results.statistics import STATISTICS
from tests.sweeps.walk import Walk


def over_seeds(values):
    return xarray.DataArray(values, {"seed": np.arange(len(values))})


def interquartile_mean(values, axis):
    return scipy.stats.trim_mean(values, 0.25, axis)


@pytest.mark.parametrize(("statistic", "estimate"), [("mean", 16), ("median", 3.5), ("iqm", 4)])
def test_estimates_by_hand_and_intervals_by_scipy(statistic, estimate):
    assert jm.summarize(over_seeds([100, 0, 1, 2, 3, 4, 7, 11]), statistic).estimate == estimate
    values = np.random.default_rng(1).exponential(size=200)
    ours = jm.summarize(over_seeds(values), statistic, confidence=0.9)
    by_scipy = {"mean": np.mean, "median": np.median}.get(statistic, interquartile_mean)
    theirs = scipy.stats.bootstrap(
        [values], by_scipy, confidence_level=0.9, method="percentile", rng=1
    ).confidence_interval
    np.testing.assert_allclose([ours.low, ours.high], theirs, atol=0.1 * (theirs[1] - theirs[0]))


def test_intervals_of_few_seeds_cover_the_mean_as_often_as_they_claim():
    values = np.random.default_rng(4).normal(size=(1000, 8))
    summary = jm.summarize(xarray.DataArray(values, dims=("trial", "seed")))
    assert 0.93 < ((summary.low < 0) & (summary.high > 0)).mean() < 0.97


def test_the_median_of_many_seeds_gets_the_interval_of_full_resamples():
    undecided = jm.summarize(over_seeds(np.arange(100_000) < 50_050), "median")
    decided = jm.summarize(over_seeds(np.arange(100_000) < 50_500), "median")
    assert (undecided.low, undecided.high, decided.low, decided.high) == (0, 1, 1, 1)


def test_many_seeds_get_the_normal_interval():
    values = np.random.default_rng(2).normal(size=200_000)
    summary = jm.summarize(over_seeds(values))
    reach = [summary.estimate - summary.low, summary.high - summary.estimate]
    np.testing.assert_allclose(reach, 1.96 / np.sqrt(len(values)), rtol=0.08)


@hypothesis.settings(max_examples=25)
@hypothesis.given(
    st.lists(st.floats(-1e6, 1e6) | st.sampled_from([np.nan, np.inf]), min_size=2, max_size=9),
    st.sampled_from(list(STATISTICS)),
)
def test_no_statistic_hides_a_non_finite_seed(values, statistic):
    summary = jm.summarize(over_seeds(values), statistic)
    assert summary.non_finite == sum(not np.isfinite(value) for value in values)
    assert all(
        np.isnan(summary[x]) == (summary.non_finite > 0) for x in ("estimate", "low", "high")
    )


def test_pairing_finds_what_the_luck_of_seeds_would_hide():
    rng = np.random.default_rng(3)
    luck = over_seeds(rng.normal(0, 100, 40))
    second = (luck + rng.normal(1, 0.1, 40))[::-1]
    difference = jm.compare(luck, second)
    assert -1.1 < difference.low < difference.estimate < difference.high < -0.9
    assert (difference.first_lower, jm.compare(luck, luck).first_lower) == (1, 0.5)
    with pytest.raises(ValueError, match="the same seeds"):
        jm.compare(luck, second[1:])
    with pytest.raises(ValueError, match="seed axis"):
        jm.summarize(luck.values)


@pytest.fixture(scope="module")
def result():
    grid = {"drift": {"=1+1": -99.0, r"_$\oops$": np.inf}, "size": [2, 1]}
    return jm.sweep(Walk(), 2, 50, grid=grid, points=3, progress=False)


def test_csv_holds_every_number_and_no_formula(result, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_ROWS_AT_ONCE", 5)
    result.to_csv(tmp_path / "curves.csv")
    header, *rows = csv.reader((tmp_path / "curves.csv").read_text().splitlines())
    assert header == ["drift", "size", "seed", "step", "distance", "speed"]
    assert rows[4][:4] == ["'=1+1", "2", "1", "25"]
    speeds = np.float32([row[-1] for row in rows])
    np.testing.assert_array_equal(speeds, result.metrics.speed.values.ravel())


def test_figures_count_non_finite_seeds_and_show_labels_as_written(result, tmp_path):
    with plots.figure(tmp_path / "curves.png") as drawing:
        draw_curves(drawing, result.metrics.distance, "iqm")
    legend = [text.get_text() for text in drawing.axes[0].get_legend().texts]
    assert legend == ["=1+1", r" _\$\oops\$ (2 of 2 seeds not finite)"]
    with plots.figure(tmp_path / "map.png") as drawing:
        plots.heat_map(axes := drawing.subplots(), result.final.distance)
    assert axes.images[0].get_array()[0, 0] == result.final.distance[0, 0].mean()
    assert [text.get_text() for text in axes.texts][2:] == ["2 not\nfinite"] * 2
