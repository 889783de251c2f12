"""`make` of each kind of file, beside a library that only parses it."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import jaxmarl_minimax as jm
from scripts.benchmark.peer_solvers import installed
from scripts.benchmark.timing import timed

SMALL, LARGE, LARGE_WORKBOOK = (7, 5), (400, 500), (200, 300)


def cases(args):
    wide, long = partial(pd.read_csv, index_col=0), partial(pd.read_csv, index_col=[0, 1])
    european = partial(wide, sep=";", decimal=",")
    workbook = partial(pd.read_excel, index_col=0, engine="calamine")
    formats = [
        ("matrix.csv", pd.DataFrame.to_csv, "pandas", wide),
        ("decimal-commas.csv", _write_european, "pandas", european),
        ("long-form.csv", _write_long, "pandas", lambda path: long(path).unstack()),
        ("matrix.txt", lambda frame, path: np.savetxt(path, frame), "NumPy", np.loadtxt),
        ("matrix.npy", lambda frame, path: np.save(path, frame), "NumPy", np.load),
        ("gambit.nfg", _write_nfg, "NumPy", partial(np.loadtxt, skiprows=1)),
        ("game.npz", _write_npz, "NumPy", lambda path: dict(np.load(path))),
    ]
    if installed("openpyxl", "python_calamine"):
        formats.append(("matrix.xlsx", _write_workbook, "pandas", workbook))
    for name, write, peer, parse in formats:
        yield {"file": f"`{name}`", "peer": peer}, partial(_row, name, write, parse)


def _row(name, write, parse):
    large = LARGE_WORKBOOK if name.endswith(".xlsx") else LARGE
    small, _ = _seconds(name, write, parse, SMALL)
    ours, theirs = _seconds(name, write, parse, large)
    return {
        "{}x{}, ms".format(*SMALL): 1e3 * small,
        "large": "{}x{}".format(*large),
        "large, ms": 1e3 * ours,
        "times the peer's time": ours / theirs,
    }


def _seconds(name, write, parse, shape):
    payoff = np.random.default_rng(0).normal(0, 10, shape).round(4)
    labels = ([f"{side}{i:04}" for i in range(n)] for side, n in zip("rc", shape, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        write(pd.DataFrame(payoff, *labels), path := Path(folder, name))
        game, _, ours = timed(jm.make, path)
        np.testing.assert_allclose(game.reward[0, ..., 0], payoff, rtol=1e-6)
        return ours, timed(parse, path)[2]


def _write_european(frame, path):
    frame.to_csv(path, sep=";", decimal=",")


def _write_long(frame, path):
    frame.stack().rename_axis(["mine", "theirs"]).to_csv(path, header=["payoff"])


def _write_nfg(frame, path):
    payoffs = frame.to_numpy().ravel("F")
    header = 'NFG 1 R "" {{ "A" "B" }} {{ {} {} }}'.format(*frame.shape)
    np.savetxt(path, np.column_stack([payoffs, -payoffs]), "%.4f", header=header, comments="")


def _write_npz(frame, path):
    jm.save_game(jm.MarkovGame.from_matrix(frame), path)


def _write_workbook(frame, path):
    frame.to_excel(path)
