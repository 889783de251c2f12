"""Real processes, whose coordinator is always given, and on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest

import jaxmarl_minimax as jm
from scripts.check_resuming import contents

PENNIES = "matching-pennies --seeds 7 --steps 300 --set learner.exploration=0.2,1 --json"
ROOT = Path(__file__).parents[2]


@pytest.fixture
def coordinator():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def launch():
    started = []

    def launch(*arguments, devices=1):
        env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(psutil.Popen([sys.executable, *arguments], env=env, cwd=ROOT, **pipes))
        return started[-1]

    yield launch
    for process in started:
        if process.poll() is None:
            process.kill()
        process.communicate()


@pytest.mark.slow
def test_two_hosts_with_three_devices_give_the_result_of_one(launch, coordinator, tmp_path):
    line = f"-m jaxmarl_minimax train {PENNIES} --coordinator {coordinator} --processes 2"
    hosts = [
        launch(
            *line.split(), "--rank", str(rank), "--out", tmp_path, "--batch-size", "3", devices=n
        )
        for rank, n in enumerate([2, 1])
    ]
    experiment, grid = jm.Experiment(jm.make("matching-pennies")), {"learner.exploration": [0.2, 1]}
    alone = jm.sweep(experiment, 7, 300, grid=grid, progress=False)
    outputs = [host.communicate(timeout=300) for host in hosts]
    assert [host.returncode for host in hosts] == [0, 0], outputs
    assert (json.loads(outputs[0][0])["updates"], outputs[1][0]) == (2 * 7 * 300 * 2, "")
    shared = jm.load(tmp_path)
    assert shared.machine["hosts"] == 2
    assert contents(shared) == contents(alone)


WALK = """
import sys, jaxmarl_minimax as jm
from tests.sweeps.walk import Walk
jm.connect(sys.argv[1], 2, int(sys.argv[2]))
jm.sweep(Walk(), 5, 2**31 - 1, points=1, out=sys.argv[3], checkpoint_seconds=0)
"""


@pytest.mark.slow
def test_hosts_keep_to_loopback_and_stop_together(launch, coordinator, tmp_path):
    hosts = [launch("-c", WALK, coordinator, str(rank), tmp_path, devices=2) for rank in (0, 1)]
    while len({x.parent for x in tmp_path.glob("unfinished/batch-*/[0-9]*")}) < 3:
        assert [host.poll() for host in hosts] == [None, None], [x.communicate() for x in hosts]
        psutil.wait_procs(hosts, timeout=0.1)
    sockets = [x for host in hosts for x in host.net_connections("inet")]
    assert {x.laddr.ip.removeprefix("::ffff:") for x in sockets} == {"127.0.0.1"}
    assert [x.status for x in sockets].count(psutil.CONN_LISTEN) == 1

    hosts[1].terminate()
    errors = [host.communicate(timeout=60)[1] for host in hosts]
    assert "host 1 stopped" in errors[0]
    assert (hosts[1].returncode, errors[1].count("\n")) == (143, 1), errors
    for batch in range(3):
        *_, newest = sorted(tmp_path.glob(f"unfinished/batch-{batch}/*"), key=lambda x: int(x.stem))
        assert np.load(newest)["arr_0"] == int(newest.stem)


def test_slurms_variables_are_read_only_when_asked(monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *a, **k: calls.append((a, k)))
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.delenv("SLURM_STEP_NODELIST", raising=False)
    with pytest.raises(ValueError, match="start each process with srun"):
        jm.connect(slurm=True)
    job = {"STEP_NODELIST": "gpu[07-09,12],cpu3", "JOB_ID": "31234", "NTASKS": "5", "PROCID": "3"}
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    with pytest.raises(ValueError, match="need a coordinator"):
        jm.connect()
    jm.connect(slurm=True)
    options = {"coordinator_bind_address": "gpu07:21234", "cluster_detection_method": "deactivate"}
    assert calls == [(("gpu07:21234", 5, 3), options)]


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(OSError, match="listen"):
        jm.connect(f"127.0.0.1:{server.getsockname()[1]}", 2, 0)
