import ast
import pkgutil
import re
import runpy
from pathlib import Path

import jax
import pytest

import jaxmarl_minimax as jm

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize(
    "page", [pytest.param(x, marks=[pytest.mark.jaxmarl] * (x == "adapters.md")) for x in PAGES]
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    with jax.numpy_rank_promotion("allow" if page == "adapters.md" else "raise"):  # for JaxMARL
        exec("\n".join(PAGES[page]), names)
    assert "jm" in names


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in jm.__all__ if f"`{name}" not in reference] == []


def test_links_lead_to_pages_and_headings_that_exist():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, heading in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / (path or page.name)
            assert target.exists(), f"{page.name} links to {path}"
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if heading else [""]
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert heading in slugs, f"{page.name} links to {path}#{heading}"


def test_the_own_game_script_learns_its_game():
    names = runpy.run_path(str(ROOT / "scripts/own_game.py"))
    assert abs(names["runs"].row.mean(0) - names["exact"].row).max() < 0.01


def test_the_scripts_import_only_names_that_exist():
    """The long ones are not run here, and would otherwise break unnoticed."""
    for script in (ROOT / "scripts").rglob("*.py"):
        for node in ast.parse(script.read_text("utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith(
                ("scripts.", "jaxmarl_")
            ):
                for alias in node.names:
                    pkgutil.resolve_name(f"{node.module}.{alias.name}")
