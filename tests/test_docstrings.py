import dataclasses
import doctest
import inspect
import re
from pathlib import Path

import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax import plots
from jaxmarl_minimax.learners.catalogue import LEARNERS

PUBLIC = {name: getattr(module, name) for module in (jm, plots) for name in module.__all__}


def test_every_public_name_has_an_example_and_names_no_private_class():
    sources = (x.read_text("utf-8") for x in Path(jm.__file__).parent.rglob("*.py"))
    private = {name for x in sources for name in re.findall(r"^class (\w+)", x, re.M)} - {*PUBLIC}
    assert "TabularLearner" in private
    for name, value in PUBLIC.items():
        assert doctest.DocTestParser().get_examples(value.__doc__ or ""), name
        assert not private & set(re.findall(r"`(\w+)", value.__doc__)), name


def test_every_argument_of_a_public_function_is_described():
    for name, value in PUBLIC.items():
        if inspect.isfunction(value):
            described = re.findall(r"^    \**(\w+): ", inspect.getdoc(value), re.M)
            assert set(inspect.signature(value).parameters) <= set(described), name


@pytest.mark.parametrize("cls", [*LEARNERS.values(), jm.DQN, jm.Pursuit])
def test_help_gives_each_setting_with_its_meaning_and_default(cls):
    text = " ".join(cls.__doc__.split())
    for field in dataclasses.fields(cls):
        if field.init:
            entry = re.escape(f"{field.name} (default {field.default!r}): ")
            assert re.search(entry + r"(?!\w+ \(default |Example:)", text), field.name


def test_a_setting_is_described_by_the_nearest_class():
    assert "Directed" in jm.MinimaxQ.__doc__
    assert "Directed" not in jm.WolfPHC.__doc__
    assert "exploration (default 0.05): The probability of a uniform" in jm.WolfPHC.__doc__
