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


_NEEDS = {
    "pyspiel": ["interop/test_openspiel.py"],
    "onnxruntime": ["interop/test_export.py", "interop/test_to_onnx.py"],
}
collect_ignore = [x for name in _NEEDS if not importlib.util.find_spec(name) for x in _NEEDS[name]]


def pytest_runtest_setup(item):
    if item.get_closest_marker("jaxmarl") and not importlib.util.find_spec("jaxmarl"):
        pytest.skip("make test-jaxmarl runs this")


@pytest.fixture(scope="session", autouse=True)
def _share_compiled_programs(tmp_path_factory):
    """Among this run's processes, which also keeps commands away from the user's own cache."""
    base = tmp_path_factory.getbasetemp()
    options = {
        "jax_compilation_cache_dir": str((base.parent if "popen" in base.name else base) / "cache"),
        "jax_compilation_cache_max_size": 2**31,  # with a limit, JAX locks the folder to write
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
