import types

import pytest

from jaxmarl_minimax import plots
from jaxmarl_minimax.plots import animation, bodies, soccer


@pytest.fixture
def drawing():
    with plots.figure() as drawing:
        yield drawing


@pytest.fixture
def axes(drawing):
    return drawing.subplots()


@pytest.fixture
def film(monkeypatch):
    """In place of a GIF, keep its `drawing`, its `steps`, and `show`, which moves it to one."""
    film = types.SimpleNamespace()

    def keep(path, drawing, show, steps, *_):
        film.drawing, film.show, film.steps = drawing, show, list(steps)

    for module in (animation, bodies, soccer):
        monkeypatch.setattr(module, "save_gif", keep)
    return film
