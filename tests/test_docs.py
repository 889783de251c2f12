"""The manual's examples. `make docs` checks its links."""

import dataclasses
import importlib.util
import re
import shlex
import tomllib
from pathlib import Path

import jax
import jaxtyping
import pytest
import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax import plots
from jaxmarl_minimax.cli import app

ROOT = Path(__file__).parent.parent
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
NEEDS = {"docs/openspiel.md": "pyspiel", "docs/guides/robots.md": "onnxruntime"}
COMMANDS_THAT_RUN = [
    "docs/guides/spreadsheet.md"
]  # each costs seconds, so the rest are only parsed


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "")
    return re.findall(r"^(?:srun )?jaxmarl-minimax ([^#\n]*)", lines, re.MULTILINE)


def with_marks(page):
    missing = page in NEEDS and not importlib.util.find_spec(NEEDS[page])
    marks = [pytest.mark.skipif(missing, reason="needs Python 3.14")]
    return pytest.param(page, marks=marks + [pytest.mark.jaxmarl] * (page == "docs/adapters.md"))


@pytest.fixture(autouse=True)
def _no_type_checks():
    """Users have none, and they double the time to trace an example."""
    jaxtyping.config.update("jaxtyping_disable", True)
    yield
    jaxtyping.config.update("jaxtyping_disable", False)


@pytest.fixture
def short_sweeps(monkeypatch):
    sweep = jm.sweep

    def short(experiment, seeds, steps, **options):
        if not isinstance(experiment.env, jm.MarkovGame):
            experiment = dataclasses.replace(experiment, episodes=2)
        return sweep(experiment, seeds, min(steps, 100), **options | {"points": 2})

    monkeypatch.setattr(jm, "sweep", short)


@pytest.mark.usefixtures("short_sweeps")
@pytest.mark.parametrize("page", [with_marks(x) for x in PAGES if blocks(x, "python")])
def test_a_pages_examples_run(page, run):
    names = {}
    with jax.numpy_rank_promotion("allow" if page == "docs/adapters.md" else "raise"):  # JaxMARL
        exec("\n".join(blocks(page, "python")), names)
    assert "jm" in names
    for line in commands(page) if page in COMMANDS_THAT_RUN else []:
        status, _, errors = run(line)
        assert status == 0, errors


def test_every_command_has_options_that_exist():
    known = typer.main.get_command(app).commands
    lines = [line for page in PAGES for line in commands(page)]
    assert len(lines) > 30
    for name, *arguments in map(shlex.split, lines):
        known[name].make_context(name, arguments)


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: jaxmarl_minimax\.(.*)", "\n".join(PAGES.values()), re.MULTILINE)
    assert {*jm.__all__, *(f"plots.{name}" for name in plots.__all__)} - set(listed) == set()


def test_the_navigation_has_every_page():
    navigation = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    assert {f"docs/{page}" for page in jax.tree.leaves(navigation)} == PAGES.keys() - {"README.md"}


def test_the_readme_links_to_pages_and_headings_that_exist():
    """It is not part of the site."""
    for path, heading in re.findall(r'(?:\]\(|src=")([\w./-]+)#?([\w-]*)[)"]', PAGES["README.md"]):
        assert (ROOT / path).exists()
        titles = re.findall(r"^#+ (.*)", PAGES[path], re.MULTILINE) if heading else [""]
        assert heading in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
