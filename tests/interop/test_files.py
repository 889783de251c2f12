import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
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


def test_solve_asks_and_then_shows_what_it_read(run):
    Path("bids.csv").write_text("Bid,1,2\nlów,3,-1\nhigh,-2,4\n", "utf-16")
    assert "--set env.encoding=" in run("solve bids.csv")[2]
    line = "solve bids.csv --set env.encoding=utf-16"
    assert "--set env.labels=both" in run(line)[2]
    table = " ".join(run(f"{line} --set env.labels=both")[1].split())
    assert "2x2 actions, discount 0.9 row labels lów, high column labels 1, 2 value 1.0" in table
    answer = json.loads(run(f"{line} --set env.labels=rows --json")[1])
    assert answer["shape"] == [3, 2]
    assert answer["labels"] == {"row": ["Bid", "lów", "high"], "col": None}


def test_a_dataframe_keeps_its_labels():
    frame = pd.DataFrame([[3, -1, 0.5], [-2, 4, 1]], [2020, 2021], ["left", ("a", 1), "left"])
    for game in (jm.make(frame), jm.MarkovGame.from_matrix(frame)):
        assert (game.names.row, game.names.col) == ((2020, 2021), ("left", ("a", 1), "left (3)"))
        assert np.array_equal(game.reward[0, ..., 0], frame)


def test_a_dataframe_is_read_as_its_file_would_be():
    wide = pd.DataFrame([[None, 0.75], [0.25, None]], ["a", "b"], ["a", "b"])
    long = pd.DataFrame({"mine": ["a", "b"], "theirs": ["b", "a"], "won": ["75%", "25%"]})
    for frame in (wide, wide.reset_index(), wide.stack().to_frame(), long):
        game = jm.make(frame, diagonal=0.5, repeated=True)
        assert game.reward[0, ..., 0].tolist() == [[0.5, 0.75], [0.25, 0.5]]
        assert (game.names.row, game.names.col, game.terminal.any()) == (("a", "b"),) * 2 + (False,)


@pytest.mark.parametrize("name", ["game.csv", "game.npy", "game.npz", "game.nfg", "game.xlsx"])
def test_a_file_that_would_not_fit_in_memory_is_refused(run, monkeypatch, name):
    payoff = np.ones((200, 200))
    np.savetxt("game.csv", payoff, "%d", ",")
    np.save("game.npy", payoff)
    np.savez("game.npz", reward=payoff, successor=payoff, prob=payoff)
    Path("game.nfg").write_text('NFG 1 R "" { "A" "B" } { 200 200 }')
    pd.DataFrame([[1]]).to_excel("game.xlsx", startrow=9999, startcol=99)
    monkeypatch.setattr("jaxmarl_minimax.interop.matrix_text.free_memory", lambda: 10**6)
    assert "of memory, and there is room for 1.00 MB" in run(f"solve {name}")[2]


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
        ("train book.doc", "choose from .csv, .tsv, .txt, .xlsx"),
        ("solve latin.csv", "latin.csv: line 2 is not UTF-8"),
        ("solve latin.csv --set env.encoding=klingon", "'klingon' is not a text encoding"),
        ("solve latin.csv --set env.labels=true", "choose from both, rows, columns, none"),
        ("solve latin.csv --set env.sheet=1", "workbooks only"),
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
