import contextlib
import zipfile

import jax
import numpy as np
import pytest

import jaxmarl_minimax as jm

ONES = np.ones((1, 1, 1, 1))
LEAST = {"reward": ONES, "successor": 0 * ONES, "prob": ONES}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "game.npz"


@pytest.mark.parametrize("seed", range(3))
def test_a_saved_game_comes_back_whole(tmp_path, seed):
    game = jm.make("random", seed=seed, states=3, cols=2, illegal=0.2 * seed, discount=0.7)
    states = [(1, ("é\0", None)), np.int64(seed), frozenset([2])]
    jm.save_game(game.named(states, col=[0.5, "x"]), tmp_path / "GAME.NPZ")
    loaded = jm.make(tmp_path / "GAME.NPZ")
    jax.tree.map(np.testing.assert_array_equal, loaded, game)
    assert loaded.names.states == (*states[:2], "frozenset({2})")
    assert (loaded.names.row, loaded.names.col) == ((0, 1, 2), (0.5, "x"))
    assert jm.make(tmp_path / "GAME.NPZ", discount=0.5).discount == 0.5
    with jax.enable_x64(True):
        assert jm.make(tmp_path / "GAME.NPZ").discount.item() == 0.7


def test_a_file_from_numpy_takes_the_defaults(path):
    np.savez(path, **LEAST, initial=0)
    game = jm.make(path)
    assert (game.discount, game.terminal.any(), game.names) == (np.float32(0.9), False, None)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"row": ONES}, "not a saved game: it has no reward or successor or prob"),
        (LEAST | {"terminals": ONES}, "did you mean 'terminal'"),
        (LEAST | {"prob": ONES / 2}, r"sum of prob\[0, 0, 0\] is 0.5"),
        (LEAST | {"names": np.array([{}])}, "pickled objects"),
        (LEAST | {"names": "[1]"}, "names must be JSON"),
        (LEAST | {"names": "[[1, 2], [1], [1]]"}, r"but the names \(2, 1, 1\)"),
    ],
)
def test_a_fault_names_the_file_and_the_cause(path, arrays, message):
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match=f"game.npz: .*{message}"):
        jm.make(path)


def test_a_small_file_cannot_declare_a_huge_game(path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**3, 10**3, 1)}
    with zipfile.ZipFile(path, "w") as archive:
        for name in LEAST:
            with archive.open(f"{name}.npy", "w") as file:
                np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match="the limit is 100,000,000 entries"):
        jm.make(path)


def test_damage_is_refused_or_harmless(path):
    game = jm.make("matching-pennies")
    jm.save_game(game, path)
    sound = path.read_bytes()
    for place in range(0, len(sound), 3):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 0x55]) + sound[place + 1 :])
        with contextlib.suppress(ValueError, OSError):
            assert all(jax.tree.leaves(jax.tree.map(np.array_equal, jm.make(path), game)))


@pytest.mark.parametrize("method", [12, 14, 93], ids=["bzip2", "lzma", "zstd"])
def test_damage_that_names_another_compression_is_refused(path, method):
    jm.save_game(jm.make("soccer"), path)
    damaged = bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        damaged[archive.start_dir + 10] = method
    path.write_bytes(damaged)
    with pytest.raises((ValueError, OSError)):
        jm.make(path)


def test_saving_refuses_what_could_not_be_read_back(path):
    game = jm.make("matching-pennies")
    with pytest.raises(ValueError, match=r"must end in \.npz"):
        jm.save_game(game, path.with_suffix(".csv"))
    with pytest.raises(ValueError, match="2 row actions are called '1j'"):
        jm.save_game(game.named(row=[1j, "1j"]), path)


def test_a_save_that_fails_leaves_the_old_file(path, monkeypatch):
    def fill_the_disk(file, *_, **__):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    jm.save_game(jm.make("matching-pennies"), path)
    before = path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", fill_the_disk)
    with pytest.raises(OSError, match=r"cannot write .*game\.npz: No space"):
        jm.save_game(jm.make("rock-paper-scissors"), path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.parametrize("dtype", ["i1", ">f8", "f2", bool])
def test_a_matrix_from_numpy_reads_back(tmp_path, dtype):
    payoff = np.array([[0, 1, 2], [3, 0, -1]]).astype(dtype).T
    np.save(tmp_path / "m.npy", payoff)
    assert np.array_equal(jm.make(tmp_path / "m.npy").reward[0, ..., 0], payoff)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (ONES, r"two axes, but the array has shape \(1, 1, 1, 1\)"),
        (np.array([[{}]]), "pickled objects"),
        (np.array([["1"]]), "must hold real numbers"),
        (np.array([[1, np.nan]]), r"payoff\[0, 1\] is nan"),
        (np.zeros((2001, 2000), bool), "the limit is 4,000,000 payoffs"),
    ],
)
def test_an_array_that_is_no_matrix_is_refused(tmp_path, array, message):
    np.save(tmp_path / "m.npy", array)
    with pytest.raises(ValueError, match=f"m.npy: .*{message}"):
        jm.make(tmp_path / "m.npy")
