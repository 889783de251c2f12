"""The studies that users copy, at a small size."""

import ast
import pkgutil
import runpy
from pathlib import Path

import pytest

import jaxmarl_minimax as jm
from scripts import double_oracle, own_agent, plant_faults, random_search


@pytest.mark.parametrize("script", [double_oracle, own_agent, random_search])
def test_a_study_uses_only_public_names(script):
    nodes = list(ast.walk(ast.parse(Path(script.__file__).read_text("utf-8"))))
    assert not any("jaxmarl" in x.module for x in nodes if isinstance(x, ast.ImportFrom))
    attributes = (x for x in nodes if isinstance(x, ast.Attribute))
    assert {x.attr for x in attributes if getattr(x.value, "id", "") == "jm"} <= set(jm.__all__)


def test_the_own_game_script_learns_its_game():
    names = runpy.run_path(str(Path(own_agent.__file__).with_name("own_game.py")))
    assert abs(names["runs"].row.mean(0) - names["exact"].row).max() < 0.01


def test_the_scripts_import_only_names_that_exist():
    """The long ones are not run here, and would otherwise break unnoticed."""
    for script in Path(own_agent.__file__).parent.rglob("*.py"):
        for node in ast.parse(script.read_text("utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith(
                ("scripts.", "jaxmarl_")
            ):
                for alias in node.names:
                    pkgutil.resolve_name(f"{node.module}.{alias.name}")


def test_double_oracle_finds_an_equilibrium_among_fewer_actions():
    game = jm.make("soccer", rows=2, cols=3)
    first, *_, last = double_oracle.double_oracle(game, rounds=6, steps=100_000)
    assert last[0] < 0.01 < 0.5 < first[0]
    assert last[1] < 0.7


@pytest.mark.slow
def test_an_agent_of_ones_own_beats_the_script():
    won = own_agent.main(rows=2, cols=4, seeds=1, steps=3000)
    assert won["random"] < 30 < 60 < won["learned"]


def test_a_random_search_ranks_its_settings_and_logs_every_run(tmp_path):
    game = jm.MarkovGame.from_matrix([[4, 1], [1, 2]])
    ranked = random_search.search(game, tmp_path, trials=5, seeds=2, steps=200)
    # With fixed rewards, the error shrinks by a factor of 1 - step_size at each visit.
    assert ranked["learner.step_size"].iloc[-1] == ranked["learner.step_size"].min()
    assert ranked.estimate.iloc[0] < 0.01 < 1 < ranked.estimate.iloc[-1]
    logs = list(tmp_path.glob("logs/*/events.*"))
    assert [log.read_bytes().count(b"q_error") for log in logs] == [21] * 10


def test_every_planted_fault_still_fits_the_source():
    for fault in plant_faults.faults():
        ast.parse(fault.planted_in((plant_faults.ROOT / fault.file).read_text("utf-8")))
        for file, _, name in (test.partition("::") for test in fault.tests):
            assert f"def {name}" in (plant_faults.ROOT / "tests" / file).read_text("utf-8")
