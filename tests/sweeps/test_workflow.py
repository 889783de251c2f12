"""Callbacks, lists of settings, warm starts, and metrics of any kind."""

import csv
import functools
import threading
from typing import Any

import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.results.settings import change
from jaxmarl_minimax.sweeps import campaign, plan
from scripts.check_resuming import contents
from tests.sweeps.walk import Walk, by_hand

sweep = functools.partial(jm.sweep, steps=50, points=3, progress=False)
DRIFTS = {"drift": [0.0, 1.0, 2.0]}


def test_a_callback_gets_each_run_once_on_the_callers_thread():
    calls = []

    def note(curves):
        calls.append((threading.current_thread(), curves.copy(deep=True)))
        curves.distance.values[:] = 0

    result = sweep(Walk(), [7, 0, 3, 5, 1], grid=DRIFTS, batch_size=4, callback=note)
    runs = [(x.drift.item(), seed) for _, x in calls for seed in x.seed.values]
    assert sorted(runs) == [(drift, seed) for drift in (0, 1, 2) for seed in (0, 1, 3, 5, 7)]
    for thread, curves in calls:
        assert thread is threading.current_thread()
        assert curves.identical(result.metrics.sel(drift=curves.drift.item(), seed=curves.seed))


def test_a_callbacks_error_stops_the_sweep_and_loses_no_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "usable_cores", lambda: 1)
    seen = []

    def note(curves):
        seen.append(curves.seed.values.tolist())
        assert len(seen) != 2, "the logger broke"

    run = functools.partial(sweep, Walk(), 6, batch_size=2, out=tmp_path, callback=note)
    with pytest.raises(AssertionError, match="logger broke"):
        run()
    assert seen == [[0, 1], [2, 3]]
    assert contents(run()) == contents(run()) == contents(sweep(Walk(), 6, batch_size=2))
    assert seen == [[0, 1], [2, 3], [4, 5]]


def test_a_list_of_settings_is_one_axis(tmp_path, run):
    listed = [{"drift": np.float32(0.1)}, {"drift": 0.1, "size": 3}, {"drift": np.nan}, {}]
    calls = []
    made = sweep(Walk(2.0), 2, grid=iter(listed), out=tmp_path / "run", callback=calls.append)
    assert {(x.point.item(), x["size"].item()) for x in calls} == {(0, 2), (1, 3), (2, 2), (3, 2)}
    assert made.experiment(1).size == made.experiment({"size": 3}).size == 3
    for result in (made, jm.load(tmp_path / "run")):
        assert result.metrics.identical(made.metrics)
        assert result.grid == {"point": [0, 1, 2, 3]}
        assert result.failed_runs == [{"point": 2, "seed": 0}, {"point": 2, "seed": 1}]
        summary = jm.summarize(result.final.distance)
        np.testing.assert_array_equal(summary.drift, [0.1, 0.1, np.nan, 2])
        assert summary.estimate[3] == (by_hand(0, 50, 2) + by_hand(1, 50, 2)) / 2
        for index, point in enumerate(listed):
            np.testing.assert_equal(result.arrays(point), result.arrays(index))
        for point, message in [(4, "choose from 0, 1"), ({"size": 2}, "3 match, so give its")]:
            with pytest.raises(ValueError, match=message):
                result.arrays(point)
    made.to_csv(tmp_path / "curves.csv")
    with (tmp_path / "curves.csv").open() as file:
        rows = {(x["point"], x["drift"], x["size"]) for x in csv.DictReader(file)}
    assert rows == {("0", "0.1", "2"), ("1", "0.1", "3"), ("2", "nan", "2"), ("3", "2.0", "2")}


@jm.frozen
class Teams:
    by_name: Any


def test_a_path_goes_through_a_dictionary():
    teams = Teams({"prey": Walk(1.0), "wolves": "random"})
    assert change(teams, "by_name.prey.drift", 3.0).by_name["prey"].drift == 3
    assert change(teams, "by_name.wolves", "self").by_name["wolves"] == "self"
    assert teams.by_name["prey"].drift == 1
    with pytest.raises(ValueError, match=r"did you mean 'by_name\.prey\.drift'"):
        change(teams, "by_name.pray.drift", 3.0)


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    sweep(Walk(), [3, 1, 2], grid=DRIFTS, out=(folder := tmp_path_factory.mktemp("earlier")))
    return jm.load(folder)


@pytest.mark.parametrize("grid", [{"drift": [2, 0]}, [{"drift": 2}, {"drift": 0}]])
def test_each_run_starts_from_its_own_seed_and_point(earlier, grid):
    result = sweep(Walk(), [1, 3], grid=grid, init=earlier)
    expected = [[2 * by_hand(seed, 50, drift) for seed in (1, 3)] for drift in (2, 0)]
    np.testing.assert_array_equal(result.final.distance, expected)
    assert (result.tables["walk/laps"] == 2).all()


def test_one_run_serves_every_seed_and_point_and_counts_in_the_folder(tmp_path):
    first, other = (sweep(Walk(), [seed]) for seed in (9, 8))
    run = functools.partial(sweep, Walk(), grid={"drift": [2, 0]}, out=tmp_path)
    run(2, init=first)
    expected = [[by_hand(9, 50) + by_hand(k, 50, drift) for k in range(4)] for drift in (2, 0)]
    np.testing.assert_array_equal(run(4, init=first).final.distance, expected)
    for init in (other, None):
        with pytest.raises(FileExistsError, match="different init"):
            run(4, init=init)


@pytest.mark.parametrize(
    ("seeds", "grid", "message"),
    [
        ([1, 4], DRIFTS, "init has no seed 4"),
        ([1], None, "init swept drift, so this sweep's grid must too"),
        ([1], {"drift": [0, 5]}, "init has no point to start from.*'5'"),
        ([1], DRIFTS | {"size": [3]}, "another size(?!. If)"),
        ([1], DRIFTS | {"extra": ["fussy"]}, "too far"),
    ],
)
def test_a_start_that_does_not_fit_is_named(earlier, seeds, grid, message):
    with pytest.raises(ValueError, match=message):
        sweep(Walk(), seeds, grid=grid, init=earlier)


def test_large_tables_are_kept_only_when_asked_for(monkeypatch, tmp_path):
    monkeypatch.setattr(campaign, "MOST_TABLE_BYTES", 7)
    assert list(sweep(Walk(), 1).tables) == list(sweep(Walk(), 2, keep_tables=True).tables) != []
    for result in (sweep(Walk(), 2, out=tmp_path), sweep(Walk(), 1, keep_tables=False)):
        with pytest.raises(ValueError, match=r"kept only its policies.*keep_tables=True"):
            sweep(Walk(), 1, init=result)
    with pytest.raises(FileExistsError, match="did not keep its tables"):
        sweep(Walk(), 2, out=tmp_path, keep_tables=True)


ODD = {
    "far": np.array([True, False]),
    "team/ε rate": np.float32([[1, 2, 3]]),
    "count": np.uint8(200),
    "hash": np.uint64(2**64 - 3),
    "wave": np.complex64([1 + 2j]),
    "rough": np.float32(1.5),
}


@jm.frozen
class Odd(Walk):
    def evaluate(self, context, run):
        return run, ODD | {"rough": jnp.bfloat16(1.5)}

    def policies(self, run):
        return {"weight": jnp.bfloat16(2.5)}


@pytest.mark.usefixtures("x64")
def test_a_metric_may_have_any_name_shape_and_type(tmp_path):
    made = sweep(Odd(), 1, out=tmp_path)
    loaded = jm.load(tmp_path)
    assert loaded.metrics.identical(made.metrics)
    assert loaded.metrics.far.dims == ("seed", "step", "far_axis_0")
    for name, value in ODD.items():
        np.testing.assert_array_equal(loaded.final[name].values[0], value, strict=True)
    assert (loaded.policies["weight"].dtype, loaded.policies["weight"]) == (jnp.bfloat16, 2.5)
