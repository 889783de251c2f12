"""More seeds into a folder, kills while it is written, and damage to it."""

import functools
import itertools
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.core import memory
from jaxmarl_minimax.sweeps import plan
from scripts.check_resuming import contents
from tests.sweeps.walk import Walk, by_hand

GRID = {"drift": [np.full((), 0.5), 1.0], "extra": [(1, 2)]}
sweep = functools.partial(jm.sweep, Walk(), steps=50, grid=GRID, points=3, progress=False)


@pytest.fixture(scope="module")
def two_seeds(tmp_path_factory):
    sweep(2, batch_size=2, out=(folder := tmp_path_factory.mktemp("two")))
    return folder


@pytest.fixture
def out(two_seeds, tmp_path):
    return shutil.copytree(two_seeds, tmp_path / "run")


def files(folder):
    return {
        x.name: x.is_file() and (x.read_bytes(), x.stat().st_mtime_ns) for x in folder.iterdir()
    }


def test_more_seeds_are_trained_alone_and_fewer_are_only_read(out):
    trained, before = [], jm.load(out)
    run = functools.partial(sweep, out=out, callback=lambda x: trained.extend(x.seed.values))
    for result in (run([5, 1, 0, 9], batch_size=2), jm.load(out)):
        expected = [[by_hand(seed, 50, drift) for seed in (5, 1, 0, 9)] for drift in (0.5, 1)]
        np.testing.assert_array_equal(result.final.distance[:, 0], expected)
        assert result.metrics.sel(seed=[0, 1]).identical(before.metrics)
        assert (result.timings.updates, result.tables["walk/laps"].shape) == (400, (2, 1, 4))
    stored = files(out)
    assert contents(run(2)) == contents(before)
    assert run([9]).policy(9, {"drift": 1}).tolist() == [by_hand(9, 50, 1)] * 2
    with pytest.raises(FileExistsError, match="to add seeds, list its own too"):
        run(3)
    assert (sorted(trained), files(out)) == ([5, 5, 9, 9], stored)


def test_a_kill_at_any_write_leaves_the_old_result_or_the_new(out, tmp_path, monkeypatch):
    """Each copy is what a kill just before some rename or deletion would leave."""
    monkeypatch.setattr(plan, "usable_cores", lambda: 1)
    old, copies = contents(jm.load(out)), []

    def copying(function):
        def call(*args, **kwargs):
            copies.append(shutil.copytree(out, tmp_path / str(len(copies))))
            return function(*args, **kwargs)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying(Path.replace))
        patch.setattr(shutil, "rmtree", copying(shutil.rmtree))
        new = contents(sweep(4, batch_size=2, out=out))
    found = [[old, new].index(contents(jm.load(copy))) for copy in copies]
    assert [key for key, _ in itertools.groupby(found)] == [0, 1]
    with pytest.raises(FileExistsError, match="part of the way through adding other seeds"):
        sweep(6, out=copies[3])
    for number, copy in enumerate(copies):
        trained = []
        assert contents(sweep(4, batch_size=2, out=copy, callback=trained.append)) == new
        assert files(copy).keys() == files(out).keys()
        assert len(trained) == (number <= 2) + (number <= 4)


def test_any_damage_is_named_or_harmless(out):
    def whole(result):
        return contents(result), result.description, result.timings, result.machine, result.shapes

    rng, sound = random.Random(0), whole(jm.load(out))
    for path in out.iterdir():
        stored = path.read_bytes()
        for _ in range(12):
            start, length = rng.randrange(len(stored)), rng.choice([1, 1, 8, len(stored)])
            patch = rng.choice([b"", b"1" * length, bytes(length), rng.randbytes(length)])
            path.write_bytes(stored[:start] + patch + stored[start + length :])
            try:
                assert whole(jm.load(out)) == sound
            except ValueError as error:
                assert f"cannot read {path}" in str(error)  # noqa: PT017
        path.write_bytes(stored)
    settings = out / "settings.json"
    settings.write_text(settings.read_text().replace('"format": 2', '"format": 1'))
    with pytest.raises(ValueError, match=r"settings\.json.*checksum"):
        jm.load(out)


def test_a_folder_too_large_for_memory_is_refused(out, monkeypatch):
    (out / "settings.json").write_text(" " * 2**21)
    monkeypatch.setattr(memory, "free_memory", lambda: 10**6)
    with pytest.raises(ValueError, match=r"cannot read .* of memory, and there is room for"):
        jm.load(out)
