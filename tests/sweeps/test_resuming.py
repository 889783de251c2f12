import functools
import os
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.sweeps import plan
from jaxmarl_minimax.sweeps.hosts import Hosts
from jaxmarl_minimax.sweeps.runner import Pace, Pack
from scripts import check_resuming
from scripts.check_resuming import contents
from tests.sweeps.walk import Walk, by_hand

sweep = functools.partial(jm.sweep, Walk(), 4, 100, points=6, batch_size=2, progress=False)


@pytest.fixture(scope="module")
def unbroken():
    return contents(sweep())


@pytest.fixture
def strides(monkeypatch):
    """On one thread, from point to point. Logs each stride's (batch, step), and runs `on` hooks."""
    monkeypatch.setattr(plan, "usable_cores", lambda: 1)
    monkeypatch.setattr(Pace, "note", lambda *_: None)
    monkeypatch.setattr(Pace, "__init__", lambda pace: setattr(pace, "stride", 100))
    take_stride = Pack.take_stride

    class Log(list):
        on = {}  # noqa: RUF012

    def logged(pack):
        seconds = take_stride(pack)
        log.append(place := (pack.numbers[0], pack.step))
        log.on.pop(place, lambda: None)()
        return seconds

    log = Log()
    monkeypatch.setattr(Pack, "take_stride", logged)
    return log


def crash():
    raise RuntimeError("crashed")


@pytest.fixture
def crashed(strides, tmp_path):
    """A folder with batch 0 finished, and checkpoints of batch 1 at steps 40 and 60."""
    strides.on[1, 80] = crash
    with pytest.raises(RuntimeError, match="crashed"):
        sweep(out=tmp_path, checkpoint_seconds=0)
    strides.clear()
    assert {path.stem for path in tmp_path.glob("unfinished/batch-1/*")} == {"40", "60"}
    return tmp_path


def test_a_sweep_carries_on_by_its_first_plan(crashed, strides, unbroken, monkeypatch, capsys):
    monkeypatch.setattr(plan, "usable_cores", lambda: 3)
    assert contents(sweep(out=crashed, batch_size=1)) == unbroken
    assert strides == [(1, 80), (1, 100)]
    assert "keeps the batch size" in capsys.readouterr().err


@pytest.mark.slow
def test_two_devices_take_up_batches_at_different_steps(crashed, unbroken):
    (crashed / "unfinished/batch-0.npz").unlink()
    code = f"from tests.sweeps.test_resuming import sweep; sweep(out={str(crashed)!r})"
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", code], env=env, cwd=Path(__file__).parents[2], check=True)
    assert contents(jm.load(crashed)) == unbroken


def cut_off(path):
    os.truncate(path, 500)


def flip_a_bit(path):
    position = np.float32(by_hand(3, 60)).tobytes()
    stored = path.read_bytes()
    assert position in stored
    path.write_bytes(stored.replace(position, b"\1" + position[1:]))


def empty(path):
    os.truncate(path, 0)


@pytest.mark.parametrize("damage", [cut_off, flip_a_bit, empty])
def test_a_damaged_checkpoint_falls_back_to_the_last(crashed, strides, unbroken, damage, capsys):
    damage(crashed / "unfinished/batch-1/60.npz")
    assert contents(sweep(out=crashed)) == unbroken
    assert strides == [(1, 60), (1, 80), (1, 100)]
    assert "warning: going back" in capsys.readouterr().err


def test_a_damaged_finished_batch_is_run_again(crashed, strides, unbroken):
    os.truncate(crashed / "unfinished/batch-0.npz", 500)
    assert contents(sweep(out=crashed)) == unbroken
    assert strides[0] == (0, 0)


@pytest.mark.parametrize("seconds", [0, 60])
def test_a_full_disk_is_named_and_loses_nothing(crashed, strides, unbroken, seconds):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write .*batch-1.*File too large"):
            sweep(out=crashed, checkpoint_seconds=seconds)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    strides.clear()
    assert contents(sweep(out=crashed, checkpoint_seconds=seconds)) == unbroken
    assert strides == [(1, 80), (1, 100)]


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_and_stops(strides, unbroken, tmp_path, capsys, number, error, monkeypatch):
    heard, stop, handler = threading.Event(), Hosts.stop, signal.getsignal(number)
    monkeypatch.setattr(Hosts, "stop", lambda *args: (stop(*args), heard.set()))
    strides.on[0, 40] = lambda: (os.kill(os.getpid(), number), heard.wait())
    with pytest.raises(error):
        sweep(out=tmp_path)
    assert capsys.readouterr().err == f"stopped; the same sweep will carry on from {tmp_path}\n"
    assert signal.getsignal(number) is handler
    assert contents(sweep(out=tmp_path)) == unbroken
    assert strides == [(batch, step) for batch in (0, 1) for step in range(0, 101, 20)]


def test_a_folder_in_use_is_refused_and_other_threads_can_sweep(strides, unbroken, tmp_path):
    def intrude():
        with pytest.raises(BlockingIOError, match="in use"):
            sweep(out=tmp_path)

    strides.on[0, 40] = intrude
    with ThreadPoolExecutor() as pool:
        assert contents(pool.submit(sweep, out=tmp_path).result()) == unbroken
    assert not strides.on


@pytest.mark.slow
def test_sigkill_during_a_save_changes_no_bit(tmp_path):
    arguments = "matching-pennies --seeds 4 --steps 30000000 --batch-size 2".split()  # noqa: SIM905
    out = tmp_path / "killed"
    process = check_resuming.start(arguments, out, checkpoint_seconds=0)
    assert check_resuming.kill(process, out, delay=0.05, while_saving=True) != "too late"
    run = functools.partial(jm.sweep, jm.Experiment(jm.make("matching-pennies")), 4, 30_000_000)
    assert contents(run(out=out)) == contents(run(batch_size=2))


def test_strides_follow_the_cost_of_a_step():
    pace = Pace()
    for cost in (1e-7, 3e-4):
        for _ in range(5):
            pace.note(pace.stride, 1e-3 + cost * pace.stride)
        assert cost * pace.stride == pytest.approx(0.25, rel=0.05)
