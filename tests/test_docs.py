import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(PAGES[page]), names)
    assert "jm" in names


def test_the_own_game_script_learns_its_game():
    names = runpy.run_path(str(ROOT / "scripts/own_game.py"))
    assert abs(names["runs"].row.mean(0) - names["exact"].row).max() < 0.01
