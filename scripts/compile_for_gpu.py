"""Compile sweeps for an H100, on a machine that need not have one, and count what a step launches.

It needs the `cuda` extra. Nothing runs, so this says nothing of results or of speed.
"""

import os

os.environ["JAX_PLATFORMS"] = "cpu"

import re
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jax
import numpy as np
from jax.experimental.topologies import get_topology_desc

import jaxmarl_minimax as jm
from jaxmarl_minimax.sweeps.grid import Grid
from jaxmarl_minimax.sweeps.group import group_jobs
from jaxmarl_minimax.sweeps.plan import Hardware, make_plan
from jaxmarl_minimax.sweeps.programs import compile_programs
from scripts.benchmark.timing import print_rows
from scripts.own_learners import OptimisticMinimaxQ

MEMORY = 85 * 10**9
H100 = f"""
    platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
    dnn_version_info {{ major: 9 minor: 20 }}
    gpu_device_info {{
        cuda_compute_capability {{ major: 9 minor: 0 }}
        core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
        threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
        block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
        registers_per_core_limit: 65536 registers_per_block_limit: 65536
        shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
        shared_memory_per_core: 233472 l2_cache_size: 52428800
        device_memory_size: {MEMORY} memory_bandwidth: 3350000000000
    }}
"""
# Each case's game, options for `preset`, explorations to sweep over, and seeds.
CASES = {
    "matching pennies": ("matching-pennies", {}, [0.2], 2**20),
    "soccer": ("soccer", {}, [0.2], 32_768),
    "soccer, a grid of 4": ("soccer", {}, [0.1, 0.2, 0.3, 0.4], 4096),
    "100 states, 8x8": ("random", {"rows": 8, "cols": 8}, [0.2], 16_384),
    "100 states, 16x16": ("random", {"rows": 16, "cols": 16}, [0.2], 8192),
    "soccer, a user's learner": ("soccer", {"opponent": OptimisticMinimaxQ()}, [0.2], 16_384),
    "soccer, minimax-dqn": ("soccer", {"learner": "minimax-dqn"}, [0.2], 512),
    "pursuit": ("pursuit", {}, [0.1], 512),
}


def compiled(game, options, explorations, seeds, mesh):
    """The sweep's training program. Its other programs are compiled too, to show that they do."""
    experiment = jm.preset("default", game, **options)
    (group,) = group_jobs(Grid.over(experiment, {"learner.exploration": explorations}).jobs)
    plan = make_plan(group, seeds, 1000, None, Hardware(list(mesh.devices), 1), hosts=1)
    if group.context is not None:
        on_card, shapes = jax.NamedSharding(mesh, jax.P()), jax.eval_shape(lambda: experiment)
        jax.jit(jm.Experiment.prepare, in_shardings=on_card).lower(shapes).compile()
    with ThreadPoolExecutor() as pool:
        return compile_programs(group, plan, mesh, pool).advance


def launches(program):
    """A step is the longest loop body, or else the whole program, which then holds every step."""
    text = program.as_text()
    bodies = set(re.findall(r"body=(%[\w.-]+)", text)) or {"ENTRY"}
    blocks = [x for x in text.split("\n\n") if x.split()[:1] and x.split()[0] in bodies]
    step = max(blocks, key=len)
    return {
        "loop": "in one kernel" if bodies == {"ENTRY"} else "on the host",
        "kernels": len(re.findall(r" (?:fusion|custom-call|copy)\(", step)),
        "branches and inner loops": len(re.findall(r" (?:conditional|while)\(", step)),
        "state, GB": program.memory_analysis().argument_size_in_bytes / 1e9,
        "scratch, GB": program.memory_analysis().temp_size_in_bytes / 1e9,
    }


if __name__ == "__main__":
    jax.devices()  # loads the CUDA plugin
    devices = get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1").devices
    mesh = jax.sharding.Mesh(np.array(devices), ("rows",))
    with (
        mock.patch("jaxmarl_minimax.kernels.gpu.has_threads", return_value=True),
        mock.patch("jax.default_backend", return_value="gpu"),
        mock.patch.object(Hardware, "device_memory", MEMORY * 3 // 4),
    ):
        print_rows(
            {"sweep": name, "seeds": case[-1], **launches(compiled(*case, mesh))}
            for name, case in CASES.items()
        )
