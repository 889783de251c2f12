import functools
import json
import re
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray

import jaxmarl_minimax as jm
from jaxmarl_minimax import littman, plots
from jaxmarl_minimax.cli import report
from jaxmarl_minimax.results.failures import find_failures
from tests.sweeps.walk import Walk

sweep = functools.partial(jm.sweep, progress=False)
NAN, INF = np.nan, np.inf


@jm.frozen
class Unstable:
    """Overflows at step 8 in some seeds, and then plays uniformly, which is optimal in pennies."""

    share: float = 0.5

    def init(self, key, seat):
        return jnp.ones(1), jnp.where(jax.random.uniform(key) < self.share, 2.0**16, 1.0)

    def behaviour(self, tables, seat, state, clock):
        return seat.uniform(state)

    def update(self, tables, seat, transition, clock):
        return tables[0] * tables[1], tables[1]

    def policy(self, tables, seat):
        return jnp.where(jnp.isfinite(tables[0][0]), jnp.array([[1.0, 0.0]]), 0.5)

    def values(self, tables):
        return tables[0]


def unstable_sweep(folder):
    experiment = jm.Experiment(jm.make("matching-pennies"), Unstable(), "random")
    return sweep(experiment, 8, 10, grid={"learner.share": [0, 0.5]}, points=3, out=folder)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("unstable")


@pytest.fixture(scope="module")
def result(folder):
    return unstable_sweep(folder)


@pytest.fixture(scope="module")
def lost(result):
    seeds = np.flatnonzero(np.isinf(result.final.value[1])).tolist()
    assert 0 < len(seeds) < 8
    return seeds


def test_a_sweep_says_once_how_many_runs_failed(capsys):
    sweep(Walk(), 4, 50, grid={"drift": [0.0, 1.0]})
    assert capsys.readouterr().err == ""
    sweep(Walk(), [9, 2, 4, 7], 50, grid={"drift": [0.0, NAN]})
    (line,) = capsys.readouterr().err.splitlines()
    assert re.match(r"warning: 4 of 8 runs failed.*drift=nan, seed=9;.*1 more.*failed_runs", line)


def test_a_finished_folder_says_so_whenever_it_is_opened(folder, result, lost, capsys):
    capsys.readouterr()
    for reopen in (jm.load, jm.load, unstable_sweep):
        again = reopen(folder)
        assert capsys.readouterr().err.count(f"{len(lost)} of 16 runs failed") == 1
        assert again.metrics.identical(result.metrics)
        assert again.failed_runs == [{"learner.share": 0.5, "seed": seed} for seed in lost]
    assert result.final.value.sel(result.failed_runs[0]) == INF


def test_a_failed_runs_finite_score_flatters_no_statistic(result, lost):
    curves = result.metrics.exploitability
    assert curves[1, :, -1].mean() < curves[0, :, -1].mean()
    summary = jm.summarize(curves, "median")
    assert summary.non_finite.values.tolist() == [[0, 0, 0], [0, 0, len(lost)]]
    np.testing.assert_array_equal(summary.estimate.isnull(), summary.non_finite > 0)
    assert jm.summarize(curves < 0.1).non_finite[1, -1] == len(lost)
    for pair in ((curves[0], curves[1]), (curves[1], curves[0])):
        difference = jm.compare(*pair)
        assert difference.non_finite.values.tolist() == [0, 0, len(lost)]
        np.testing.assert_array_equal(difference.first_lower, [0.5, 0.5, NAN])
    survivors = jm.summarize(result.final.exploitability[1][result.finite[1]])
    assert survivors.estimate == pytest.approx(curves[0, 0, -1])


@pytest.mark.parametrize("draw", [plots.band, plots.interval])
def test_a_line_ends_where_a_run_fails_and_its_label_counts_them(result, lost, draw):
    with plots.figure() as drawing:
        draw(axes := drawing.subplots(), result.metrics.exploitability[1], "Ours")
    assert axes.lines[0].get_label() == f"Ours ({len(lost)} of 8 seeds not finite)"
    assert np.isfinite(axes.lines[0].get_ydata()).tolist() == [True, True, False]


def test_commands_give_no_mean_over_failed_runs(result, lost, capsys):
    scores = report.Report(result, result.final.drop_vars("run_failed"), {})  # as if scored afresh
    record = scores.as_json(["exploitability"])
    scores.print(["exploitability"])
    means = [x["exploitability"] for x in (record, *record["grid"])]
    assert np.isnan(means).tolist() == [True, False, True]
    assert record["non_finite_seeds"] == len(lost)
    assert re.search(rf"0\.5 +none \({len(lost)} not finite\)", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("curve", "may_be_nan", "failed"),
    [
        ([1, 2, NAN], (), [0, 0, 1]),
        ([1, NAN, 2], (), [0, 1, 0]),
        ([NAN, NAN, 2], (), [0, 0, 0]),
        ([NAN, NAN, NAN], (), [1, 1, 1]),
        ([[1, 1], [1, -INF], [1, NAN]], (), [0, 1, 1]),
        ([NAN, 1, NAN], ("score",), [0, 0, 0]),
        ([1, 1, INF], ("score",), [0, 0, 0]),
    ],
)
def test_what_counts_as_a_failure(curve, may_be_nan, failed):
    found = find_failures({"score": np.array([[curve]])}, {}, may_be_nan, (1, 1, 3))
    assert found.ravel().tolist() == failed


def test_a_policy_alone_can_fail_a_run():
    found = find_failures({}, {"col": np.array([[[1, 0], [NAN, 0]]])}, (), (1, 2, 2))
    assert found.tolist() == [[[False, False], [False, True]]]


@jm.frozen
class Gaps(Walk):
    may_be_nan = ("rare",)

    def evaluate(self, context, run):
        lapse = jnp.where(run["steps"] == self.drift, NAN, 1.0)
        return run, {"rare": jnp.float32(NAN), "lapse": lapse}


def test_a_lapse_is_reported_and_a_nan_by_design_is_not(capsys):
    result = sweep(Gaps(), 1, 10, grid={"drift": [-1, 5]}, points=3)
    assert re.search(r"1 of 2 runs failed.*\(1 only before the last", capsys.readouterr().err)
    assert (result.finite.all(), result.failed_runs) == (True, [{"drift": 5, "seed": 0}])
    assert jm.summarize(result.final.lapse).estimate.values.tolist() == [1, 1]


def test_a_folder_with_only_finite_still_reports_its_failed_runs(tmp_path, run):
    folder = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "run")
    stored = xarray.load_dataset(folder / "metrics.nc", engine="scipy")
    stored["finite"][1, 0, 1] = False
    stored[["exploitability", "finite"]].to_netcdf(folder / "metrics.nc", engine="scipy")
    result = jm.load(folder)
    assert result.failed_runs == [{"env.states": 6, "env.discount": 0.1, "seed": 1}]
    assert result.metrics.run_failed.dims == result.metrics.exploitability.dims
    _, output, errors = run("plot run --set env.states=6 --json")
    assert (json.loads(output)["non_finite_seeds"], "1 of 8 runs failed" in errors) == (1, True)


def test_littmans_figures_are_nan_for_a_failed_policy_alone():
    rows = np.array([[[1, 0, 0]], [[NAN, NAN, NAN]]])
    won, games = littman._figures(jm.make("rock-paper-scissors"), rows, np.array([[[0, 0, 1.0]]]))
    np.testing.assert_allclose(won, [100, NAN])
    assert np.isnan(games).tolist() == [False, True]


def test_a_swarms_own_score_may_be_nan_unless_it_lists_others():
    @jm.frozen
    class Waiting:
        actions, horizon = 2, 2
        reset = observe = staticmethod(lambda _: jnp.zeros((1, 1)))
        step = staticmethod(lambda key, state, a: jm.Step(state, 1.0 * a, a < 0, jnp.bool(True)))
        measure = staticmethod(lambda state: state)
        summarise = staticmethod(lambda _: {"time_to_goal": jnp.float32(NAN)})

    assert jm.Experiment(Waiting()).may_be_nan == ("time_to_goal",)
    assert jm.Experiment(jm.make("pursuit")).may_be_nan == ("distance", "spacing_cv")
