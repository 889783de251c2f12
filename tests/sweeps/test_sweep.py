import functools
import json
import resource
import types

import chex
import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import psutil
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.core import memory
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.sweeps import plan, resources
from jaxmarl_minimax.sweeps.group import group_jobs
from jaxmarl_minimax.sweeps.plan import Hardware, Plan
from tests.sweeps.walk import Walk, by_hand

sweep = functools.partial(jm.sweep, progress=False)


@pytest.fixture(scope="module")
def experiment():
    return jm.Experiment(random_game(0, 10, 3, 4))


@pytest.fixture(scope="module")
def result(experiment):
    return sweep(experiment, 5, 2000)


def test_seed_k_is_train_with_key_k(experiment, result):
    run = jm.train(jax.random.key(3), experiment, 2000)
    np.testing.assert_allclose(result.policies["row"][3], run.row, atol=1e-6)
    np.testing.assert_array_equal(result.metrics.step, run.step)
    for name, curve in run.metrics.items():
        np.testing.assert_allclose(result.metrics[name].sel(seed=3), curve, atol=1e-6)
    assert result.timings.updates == 5 * 2000 * 2


def test_a_folder_may_be_under_the_home_directory(experiment, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    sweep(experiment, 5, 2000, out="~/run")
    assert (tmp_path / "run" / "metrics.nc").exists()
    assert jm.load("~/run").settings["seeds"] == [0, 1, 2, 3, 4]


def test_a_seed_does_not_depend_on_its_batch(experiment, result):
    some = sweep(experiment, [4, 0, 2], 2000, batch_size=2)
    np.testing.assert_allclose(some.policies["col"], result.policies["col"][[4, 0, 2]], atol=1e-6)
    assert some.metrics.seed.values.tolist() == [4, 0, 2]


@pytest.mark.usefixtures("x64")
def test_float64_reaches_the_workers():
    learner = jm.MinimaxQ(step_size=1.0)  # which is scored by one solve, and not by a running mean
    result = sweep(jm.Experiment(jm.MarkovGame.from_matrix([[1, 0], [0, 2]]), learner), 4, 1000)
    np.testing.assert_allclose(result.policies["row"][:, 0, 0], 2 / 3, atol=1e-15, rtol=0)


def test_evaluating_in_groups_changes_nothing(experiment, result, monkeypatch):
    monkeypatch.setattr(plan, "_SCRATCH_PER_CONTEXT_BYTE", 10**12)
    grouped = sweep(experiment, 5, 2000)
    np.testing.assert_allclose(
        grouped.metrics.exploitability, result.metrics.exploitability, atol=1e-6
    )


@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        (0, "seeds must be a whole number from 1"),
        ([], "list of one or more"),
        ([1, 1], "only once"),
        ([-1], "seeds run from 0"),
        (2**31 - 1, "GB of memory"),
    ],
)
def test_bad_seeds_are_named(experiment, seeds, message):
    with pytest.raises(ValueError, match=message):
        sweep(experiment, seeds, 100)


def test_results_are_stored_whole_and_found_again(experiment, result, tmp_path):
    stored = sweep(experiment, 5, 2000, out=tmp_path)
    for loaded in (jm.load(tmp_path), sweep(experiment, 5, 2000, out=tmp_path)):
        assert loaded.metrics.identical(result.metrics)
        chex.assert_trees_all_equal(loaded.policies, result.policies)
        assert (loaded.settings, loaded.timings) == (stored.settings, stored.timings)

    assert not (tmp_path / "unfinished").exists()
    (tmp_path / "run.json").unlink()
    with pytest.raises(FileNotFoundError, match="no finished sweep"):
        jm.load(tmp_path)
    assert sweep(experiment, 5, 2000, out=tmp_path).metrics.identical(result.metrics)

    (tmp_path / "policies.npz").write_bytes(b"cut off")
    with pytest.raises(ValueError, match=r"cannot read .*policies\.npz"):
        jm.load(tmp_path)
    (tmp_path / "settings.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ValueError, match="format 99"):
        jm.load(tmp_path)


def test_other_results_are_never_overwritten(experiment, tmp_path):
    sweep(experiment, 5, 2000, out=tmp_path / "taken")
    (tmp_path / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    other_game = jm.Experiment(experiment.env.replace(reward=-experiment.env.reward))
    for changed, seeds, out, message in [
        (experiment, [4, 5], tmp_path / "taken", "different seeds"),
        (other_game, 5, tmp_path / "taken", "different env.reward"),
        (experiment, 5, tmp_path, "other files"),
    ]:
        with pytest.raises(FileExistsError, match=message):
            sweep(changed, seeds, 2000, out=out)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


@hypothesis.given(*(st.integers(1, most) for most in (9, 200, 60, 60, 9)))
def test_a_plan_covers_every_run_within_its_limits(points, seeds, trained, evaluated, workers):
    evaluated = min(evaluated, trained)
    chosen = plan.divide(points, seeds, trained, evaluated, workers)
    covered = np.zeros((points, seeds), bool)
    for batch in range(chosen.batches):
        rows, columns = chosen.places(batch)
        covered[rows[:, None], columns] = True
    assert covered.all()
    assert chosen.batch_size <= trained
    assert chosen.together * chosen.width <= evaluated
    assert chosen.rows % chosen.together == 0


@pytest.mark.parametrize("batch_size", [1, 3, 8])
def test_any_job_gets_the_same_streams_in_any_batch(batch_size):
    grid = {"drift": [0.0, 1.0, 2.0]}
    result = sweep(Walk(), [7, 0, 3, 5], 50, grid=grid, batch_size=batch_size)
    expected = [[by_hand(seed, 50, drift) for seed in (7, 0, 3, 5)] for drift in grid["drift"]]
    np.testing.assert_array_equal(result.policies["params/position"][..., 0], expected)


def test_only_the_last_point_and_the_policies_make_a_seed_non_finite():
    result = sweep(Walk(), 4, 50, grid={"drift": [0.0, np.inf]})
    assert result.metrics.speed.isel(step=0).isnull().all()
    assert result.finite.values.tolist() == [[True] * 4, [False] * 4]


def test_what_cannot_fit_is_refused_with_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**9)
    with pytest.raises(ValueError, match=r"need 2.04 GB of memory.* 1.00 GB; ask for fewer seeds"):
        sweep(Walk(), 10**7, 100, points=24)
    with pytest.raises(ValueError, match="smaller batch size"):
        sweep(Walk(memory=10**6), 1000, 100, batch_size=1000)
    monkeypatch.setattr(memory, "free_memory", lambda: 10**12)
    with pytest.raises(ValueError, match="GB of netCDF"):
        sweep(Walk(), 10**4, 10**5, points=10**5, out=tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "job/memory.max").write_text("1000\n")
    (tmp_path / "cgroup").write_text("0::/job/step\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    assert memory.free_memory() < 1000


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_ulimit_counts(kind):
    limits, used = resource.getrlimit(kind), psutil.Process().memory_info()
    taken = used.vms if kind == resource.RLIMIT_AS else used.data
    resource.setrlimit(kind, (taken + 10**8, limits[1]))
    try:
        free = memory.free_memory()
    finally:
        resource.setrlimit(kind, limits)
    assert free == pytest.approx(10**8, rel=0.2)


def test_a_card_that_reports_no_memory_is_not_refused_a_sweep():
    (group,) = group_jobs([Walk(memory=10**6)])
    plan = Plan(points=1, seeds=10**4, width=10**4, rows=1, together=1)

    def check(stats):
        card = types.SimpleNamespace(platform="gpu", memory_stats=lambda: stats)
        resources.check_batches([group], [plan], Hardware([card], 1))

    check(None)
    with pytest.raises(ValueError, match=r"room for 8\.00 GB"):
        check({"bytes_limit": 8 * 10**9})
