import gc
import importlib.util
import os
import shlex
import sys

import hypothesis
import jax
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import main
from tests import shapes

shapes.install()  # in time, since the package loads its modules on first use

# Several test processes share one GPU, where there is one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_numpy_rank_promotion", "raise")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
gc.set_threshold(100_000, 20, 100)  # JAX's caches hold millions of objects, and few are garbage


# Markers, folders and files whose speed or accuracy must be tested as users compile them.
_OPTIMISED = {"optimised", "slow", "kernels", "solvers", "test_pursuit_sensors.py"}
_NEEDS = {
    "pyspiel": ["interop/test_openspiel.py"],
    "onnxruntime": ["interop/test_export.py", "interop/test_to_onnx.py"],
}
collect_ignore = [x for name in _NEEDS if not importlib.util.find_spec(name) for x in _NEEDS[name]]


def pytest_runtest_setup(item):
    if item.get_closest_marker("jaxmarl") and not importlib.util.find_spec("jaxmarl"):
        pytest.skip("make test-jaxmarl runs this")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Most tests run a program for less time than XLA takes to optimise it."""
    names = {
        *item.path.relative_to(item.config.rootpath).parts,
        *(x.name for x in item.iter_markers()),
    }
    plain = jax.default_backend() == "cpu" and names.isdisjoint(_OPTIMISED)
    jax.config.update("jax_disable_most_optimizations", plain)
    return (yield)


@pytest.fixture(scope="session", autouse=True)
def _share_compiled_programs(pytestconfig, tmp_path_factory):
    """Among processes and runs, which also keeps commands away from the user's own cache."""
    cache = getattr(pytestconfig, "cache", None)  # `-p no:cacheprovider` removes it
    folder = cache.mkdir("compiled") if cache else tmp_path_factory.mktemp("compiled")
    options = {
        "jax_compilation_cache_dir": str(folder),
        "jax_compilation_cache_max_size": 2**27,  # with a limit, JAX locks the folder to write
        "jax_persistent_cache_min_compile_time_secs": 0.3,
    }
    for name, value in options.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(scope="session")
def soccer():
    return jm.make("soccer")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command line in an empty folder, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["jaxmarl-minimax", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
