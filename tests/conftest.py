import os

import hypothesis
import jax
import pytest

import jaxmarl_minimax as jm

# Several test processes share one GPU, where there is one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_numpy_rank_promotion", "raise")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def soccer():
    return jm.make("soccer")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield
