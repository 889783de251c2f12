"""A result belongs to the program that made it, in a folder and in one process."""

import functools
import importlib
import shutil
import subprocess
import sys
import types
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas
import pytest
import scipy.sparse
from jax._src.interpreters.partial_eval import trace_to_jaxpr

import jaxmarl_minimax as jm
from jaxmarl_minimax.core import retracing
from jaxmarl_minimax.core.digests import identify
from jaxmarl_minimax.envs.teams import as_teams
from jaxmarl_minimax.kernels import kernel
from tests.sweeps.walk import Walk
from tests.training.toys import Reinforce

sweep = functools.partial(jm.sweep, seeds=1, steps=1, points=1, progress=False)
ROOT, RATE = Path(__file__).parents[2], 1.0


@jm.frozen
class Reader(Walk):
    def evaluate(self, context, run):
        return run, {"read": jnp.float32(self.extra())}


@jax.jit
def cached_rate():
    return RATE


def sources(folder, monkeypatch):
    """By name: a function that reads 1, and one that makes it read 2."""
    frame, sparse = pandas.DataFrame([[1.0]]), scipy.sparse.csr_array([[1.0]])
    (file := folder / "rate.txt").write_text("1")
    (source := folder / "site-packages/installed.py").parent.mkdir()
    source.write_text("def rate(): return 1")
    monkeypatch.syspath_prepend(source.parent)
    monkeypatch.delitem(sys.modules, "installed", raising=False)
    installed = importlib.import_module("installed")

    def upgrade():
        source.write_text("def rate(): return 2.0")
        importlib.reload(installed)

    def edit_global():
        monkeypatch.setitem(globals(), "RATE", 2.0)

    return {
        "frame": (lambda: frame.iloc[0, 0], lambda: frame.replace(1.0, 2.0, inplace=True)),
        "sparse": (lambda: sparse[0, 0], lambda: sparse.data.fill(2)),
        "file": (lambda: float(file.read_text()), lambda: file.write_text("2")),
        "package": (lambda: installed.rate(), upgrade),
        "global": (cached_rate, edit_global),
    }


@pytest.mark.parametrize("name", ["frame", "sparse", "file", "package", "global"])
def test_a_change_retrains_or_is_refused(name, tmp_path, monkeypatch, caplog):
    read, edit = sources(tmp_path, monkeypatch)[name]
    job, out = Reader(extra=read), tmp_path / "run"
    assert sweep(job, out=out).final.read == 1
    with jax.log_compiles():
        assert sweep(job).final.read == sweep(job, out=out).final.read == 1
    assert "Finished XLA compilation" not in caplog.text
    edit()
    assert sweep(job).final.read == 2
    with pytest.raises(FileExistsError, match=r"another program.*jm\.load still opens"):
        sweep(job, out=out)
    assert jm.load(out).final.read == 1


@jax.jit
def call(function, x):
    return function(x)


def test_a_kernel_and_a_callback_are_compiled_again_only_after_a_change(caplog):
    data = types.SimpleNamespace(rate=1.0)
    native = kernel(lambda x: x * data.rate)

    def on_host(x):
        rate = data.rate
        return jax.pure_callback(lambda y: y * np.float32(rate), x, x)

    for function in map(jax.tree_util.Partial, (lambda x: native(x), on_host)):
        for data.rate, compilations in [(1.0, 1), (1.0, 0), (3.0, 1), (1.0, 0)]:
            caplog.clear()
            with jax.log_compiles():
                assert retracing.call_current(call, function, np.float32(2)).item() == 2 * data.rate
            assert caplog.text.count("Finished XLA compilation of jit(call)") == compilations


def test_discarded_traces_are_freed_and_nothing_is_compiled_again(monkeypatch, caplog):
    monkeypatch.setattr(retracing, "_DISCARDS_PER_EVICTION", 1)

    @jax.jit
    def inner(x):
        return (x + np.arange(3)).sum()

    job = Reader(extra=lambda: inner(np.ones(3)))
    sweep(job)
    with jax.log_compiles():
        assert [sweep(job).final.read.item() for _ in range(2)] == [6, 6]
    assert "Finished XLA compilation" not in caplog.text
    assert not any(key[0]() is inner.__wrapped__ for key in trace_to_jaxpr.cache_keys())


def test_only_a_patch_makes_the_packages_own_code_be_traced_again(monkeypatch):
    rate = functools.partial(
        retracing.call_current, jax.jit(lambda x: x(jm.Clock(0, 10), jnp.int32(0)))
    )
    schedule = jm.Linear(1.0, 0.0)
    assert rate(schedule) == 1
    with monkeypatch.context() as patch:
        patch.setattr(jm.Linear, "__call__", lambda *_: 7.0)
        assert rate(schedule) == 7
    for name in ("matching-pennies", "pursuit", "chase"):
        experiment = jm.preset("default", name)
        teams = as_teams(experiment.env)
        policy = jm.Policy.of(jm.PPO(), teams, teams.names[0], params={})
        with retracing.current_code([experiment, teams, policy], pytest.fail):
            assert rate(schedule) == 1


def test_a_folder_that_cannot_be_shown_to_be_the_same_is_refused(tmp_path, capsys):
    def ask():
        return jax.pure_callback(lambda: np.float32(1), jax.ShapeDtypeStruct((), np.float32))

    def tell():
        jax.debug.callback(lambda: None)
        return 1

    for _ in range(2):
        sweep(Reader(extra=tell), out=tmp_path / "told")
    sweep(Reader(extra=ask), out=tmp_path / "asked")
    assert capsys.readouterr().err.count("on the host, so it cannot be resumed") == 1
    with pytest.raises(FileExistsError, match=r"calls .*ask.* on the host"):
        sweep(Reader(extra=ask), out=tmp_path / "asked")
    old = shutil.copytree(ROOT / "tests/results/format-1", tmp_path / "old")
    with pytest.raises(FileExistsError, match=r"version 0\.1\.0.*jm\.load still opens"):
        sweep(Walk(), out=old)


def digests():
    table = np.arange(2000.0)
    edited = np.where(table == 1000, 0, table)  # where printing an array would leave it out
    functions = [
        *(lambda x, k=k: x + k for k in (1.0, 1.0 + 2**-20, 0.0, -0.0, table, edited)),
        *(lambda x, k=k: jax.lax.fori_loop(0, 3, lambda _, y: y * k, x) for k in (2, 3)),
        *(lambda x, k=k: kernel(lambda y: y * k)(x) for k in (2, 3)),
        *(lambda x, k=k: jax.random.bits(jax.random.key(0, impl=k)) for k in ("rbg", None)),
        *(lambda x, k=k: {k: x} for k in ("win", "loss")),
        *(lambda x, k=k: x.astype(k).astype(x.dtype) for k in (jnp.float16, jnp.bfloat16)),
        lambda x: x - jnp.sin(x),
        lambda x: jnp.sin(x) - x,
        jax.grad(jax.checkpoint(jax.nn.relu)),
        lambda x: jnp.linalg.solve(x + jnp.eye(2), jnp.zeros(2).at[0].add(x)),
    ]
    found = [identify([jax.jit(function).trace(1.0)]) for function in functions]
    assert not any(x.unseen or x.held for x in found)
    return [x.digest for x in found]


def test_digests_tell_programs_apart_and_are_the_same_in_another_process():
    assert len(set(mine := digests())) == len(mine)
    code = "from tests.core.test_retracing import digests; print(digests())"
    other = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert other.stdout.strip() == str(mine), other.stderr


@jm.frozen
class Weighted:
    """JAX traces `searchsorted` as one primitive, which stands for a program of its own."""

    actions, horizon = 2, 1
    weights = np.ones(2, np.float32)

    def reset(self, key):
        return jnp.zeros(())

    def observe(self, state):
        return jnp.zeros((2, 1))

    def step(self, key, state, actions):
        first = jnp.searchsorted(jnp.arange(3.0), state)
        return jm.Step(state, self.weights + first, jnp.ones(2, bool), jnp.bool(False))


def test_an_edit_to_an_array_that_is_no_longer_read_changes_nothing(tmp_path, monkeypatch):
    def sweep(seeds, **options):
        experiment = jm.Experiment(Weighted(), Reinforce(parallel=2, unroll=1), episodes=1)
        return jm.sweep(experiment, seeds, 1, points=1, progress=False, **options).final["return"]

    monkeypatch.setattr(Weighted, "weights", old := np.ones(2, np.float32))
    assert sweep(1) == 1
    old *= 2
    Weighted.weights = np.ones(2, np.float32)
    for _ in range(2):  # the second loads the first's folder
        assert sweep(4, batch_size=4, out=tmp_path).values.tolist() == [1] * 4
