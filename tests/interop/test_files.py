import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.interop.files import MOST_TEXT_BYTES


@pytest.fixture
def duel(tmp_path):
    """Worth 1.75, as Windows saves it."""
    path = tmp_path / "DUEL.CSV"
    path.write_bytes(";[red]é;\x1b[2J\r\nsame;4,0;1\r\nsame;1;2\r\n".encode("utf-8-sig"))
    return path


def test_solve_prints_labels_as_plain_text(run, duel):
    table = run("solve DUEL.CSV")[1]
    assert "same 0.2500, same (2) 0.7500" in table
    assert r"[red]é 0.2500, \x1b[2J 0.7500" in table
    answer = json.loads(run("solve DUEL.CSV --set env.repeated=true --discount 0.75 --json")[1])
    assert (answer["value"], answer["values"]) == (7, [7])
    assert answer["names"]["col"] == ["[red]é", "\x1b[2J"]


def test_one_state_that_only_sometimes_ends_is_not_a_matrix(run, tmp_path):
    def outcomes(state, a, b):
        return [(1, a == b, state if a == b == 0 else None)]

    game = jm.MarkovGame.from_rules("on", outcomes, [0, 1], [0, 1], discount=0.5)
    jm.save_game(game, tmp_path / "game.npz")
    # v = (1 + v / 2) / (2 + v / 2)
    answer = json.loads(run("solve game.npz --json")[1])
    assert answer["value"] == pytest.approx((17**0.5 - 3) / 2, abs=1e-9)
    assert answer["gap"] < 1e-9


def test_a_thousand_actions_a_side_solve(run):
    payoff = np.random.default_rng(0).integers(-99, 100, (1000, 1000))
    np.savetxt("large.tsv", payoff, "%d", "\t")
    answer = json.loads(run("solve large.tsv --json")[1])
    bounds = (answer["row"][0] @ payoff).min(), (payoff @ answer["col"][0]).max()
    assert bounds == pytest.approx([answer["value"]] * 2, abs=1e-8)


def test_train_takes_a_file_and_stores_its_results(run, duel):
    report = json.loads(run("train DUEL.CSV --seeds 2 --steps 2000 --out results --json")[1])
    assert report["exploitability"] < 0.01
    assert np.load("results/policies.npz")["row"].shape == (2, 1, 2)


def test_presets_and_recipes_set_a_files_options(duel, monkeypatch):
    assert not jm.preset("classic", duel).env.terminal.any()
    monkeypatch.chdir(duel.parent)
    recipe = jm.make(duel.name, discount=0.5).recipe
    monkeypatch.chdir("..")
    game = recipe.build(repeated=True)
    assert (game.terminal.any(), game.discount, game.names.row[0]) == (False, 0.5, "same")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve missing.nfg", "No such file or directory: 'missing.nfg'"),
        ("train book.xlsx", "choose from .csv, .tsv, .txt, .nfg, .npz"),
        ("solve latin.csv", "latin.csv: line 2 is not UTF-8"),
        ("solve huge.csv", "the limit is 128 MiB"),
        ("solve latin.csv --set env.rows=2", "choose from repeated, discount"),
    ],
)
def test_a_bad_file_gets_one_line(run, line, message):
    Path("latin.csv").write_bytes("a,1\né,2".encode("latin-1"))
    with Path("huge.csv").open("wb") as file:
        file.truncate(MOST_TEXT_BYTES + 1)
    status, output, errors = run(line)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


@pytest.mark.parametrize("usable", [True, False])
def test_commands_use_the_cache_if_they_can(tmp_path, duel, usable):
    inherited = {key: x for key, x in os.environ.items() if "_CACHE" not in key}
    variables = {
        "XDG_CACHE_HOME": str(tmp_path if usable else duel),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "PYTHONIOENCODING": "ascii",
    }
    line = [sys.executable, "-m", "jaxmarl_minimax", "solve", duel]
    done = subprocess.run(line, env=inherited | variables, capture_output=True, check=True)
    assert rb"[red]\xe9 0.2500" in done.stdout
    assert b"cache" not in done.stderr
    assert any(tmp_path.glob("jaxmarl-minimax/*-cache")) == usable
