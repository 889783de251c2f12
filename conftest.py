"""How the docstrings' examples are run."""

import jax
import pytest

# Examples that need an extra, by the module that it brings.
_NEEDS = {
    "export": "onnxruntime",
    "from_jaxmarl": "jaxmarl",
    "to_jaxmarl": "jaxmarl",
    "to_pettingzoo": "pettingzoo",
}


def _needed_by(item):
    return isinstance(item, pytest.DoctestItem) and _NEEDS.get(item.name.rpartition(".")[2])


def pytest_itemcollected(item):
    if _needed_by(item) == "jaxmarl":
        item.add_marker("jaxmarl")


@pytest.fixture(autouse=True)
def _examples_write_to_an_empty_folder(request):
    if module := _needed_by(request.node):
        pytest.importorskip(module)
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture(autouse=True)
def _jaxmarl_broadcasts_ranks(request):
    """tests/conftest.py makes that an error."""
    if _needed_by(request.node) == "jaxmarl":
        with jax.numpy_rank_promotion("allow"):
            yield
    else:
        yield
