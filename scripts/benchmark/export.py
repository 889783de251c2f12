"""`export`, with its check, and the file in ONNX Runtime beside the policy in JAX."""

import tempfile
from functools import partial
from pathlib import Path

import jax
import numpy as np

import jaxmarl_minimax as jm
from scripts.benchmark.peer_solvers import installed
from scripts.benchmark.timing import once, timed

BATCH = 1000
LEARNERS = {
    "the pursuit's own": jm.SharedDQN(validate_every=0),
    "MLP, 512-512": jm.SharedDQN(network="mlp", hidden=(512, 512), validate_every=0),
}


def cases(args):
    for name, learner in LEARNERS.items() if installed("onnx", "onnxruntime") else ():
        yield {"network": name}, partial(_row, learner)


def _row(learner):
    import onnxruntime

    experiment = jm.Experiment(jm.make("pursuit"), learner, episodes=1)
    policy = jm.sweep(experiment, 1, 10, points=1, progress=False).policy()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        _, exporting = once(jm.export, policy, path := Path(folder, "policy.onnx"))
        session, size = onnxruntime.InferenceSession(path, options), path.stat().st_size
    seen = np.random.default_rng(0).normal(size=(BATCH, 4)).astype(np.float32)
    (actions,), _, in_onnx = timed(session.run, None, {"observation": seen})
    expected, _, in_jax = timed(jax.jit(lambda seen: policy(seen)), seen)
    assert np.mean(actions == expected) > 0.99, "the file is not the policy"
    return {
        "`export`, s": exporting,
        "file, kB": size / 1e3,
        "one agent, µs": 1e6 * timed(session.run, None, {"observation": seen[:1]})[2],
        f"{BATCH:,} agents, µs": 1e6 * in_onnx,
        "times JAX's time": in_onnx / in_jax,
    }
