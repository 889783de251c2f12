"""Times the large exact answers, each in a process of its own, and checks them. Linux only.

python -m scripts.check_exact [tables] [goofspiel] [exploitability] [soccer]
"""

import json
import resource
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

import jaxmarl_minimax as jm
from scripts.benchmark.timing import print_rows


def timed(function):
    """Its result, with what it cost, compilation included, and the peak memory so far."""
    wall, cpu = time.perf_counter(), time.process_time()
    found = jax.block_until_ready(function())
    return found, {
        "seconds": time.perf_counter() - wall,
        "CPU seconds": time.process_time() - cpu,
        "peak memory, GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def solved(game):
    solution, cost = timed(lambda: jm.solve_game(game))
    assert solution.gap < 1e-4, solution.gap
    assert solution.converged
    assert solution.lower <= 0 <= solution.upper, "these games are symmetric"
    size = f"{len(solution.values):,} states, {solution.iterations} sweeps, gap {solution.gap:.1e}"
    return solution, cost | {"result": size}


def tables():
    game, built = timed(lambda: jm.make("soccer", rows=20, cols=25, discount=0.98))
    solution, cost = solved(game)
    with_the_ball = solution.values[game.initial > 0].max()
    assert abs(with_the_ball - 0.234366) < 1e-6, with_the_ball
    return cost | {"result": f"{cost['result']}; built in {built['CPU seconds']:.1f} CPU seconds"}


def goofspiel():
    return solved(jm.make("goofspiel", cards=9))[1]


def soccer():
    env = jm.make("large-soccer")
    solution, cost = solved(env)
    residual = shapley_residual(env, solution.values)
    assert residual < 1e-5, residual
    return cost | {"result": f"{cost['result']}; Shapley's equation holds to {residual:.0e}"}


def shapley_residual(env, values, at_once=2**16):
    """By plain `vmap` and `solve_matrix`, which share nothing with the sweeps but the simplex."""

    @jax.jit
    @jax.vmap
    def residual(number):
        def payoff(row, col):
            return sum(
                p * (x.reward + env.discount * ~x.terminated * values[env.number(x.state)])
                for p, x in env.outcomes(env.state_at(number), row, col)
            )

        q = jax.vmap(jax.vmap(payoff, (None, 0)), (0, None))(jnp.arange(5), jnp.arange(5))
        return abs(jm.solve_matrix(q).value - values[number])

    starts = range(0, len(values), at_once)
    return max(residual(np.arange(x, x + at_once) % len(values)).max() for x in starts)


def exploitability():
    """Of a 128-128 network after a short training, which is not timed."""
    env = jm.make("large-soccer")
    experiment = jm.Experiment(env, jm.MinimaxDQN(hidden=(128, 128)))
    policy = jm.sweep(experiment, seeds=1, steps=2000, points=1, progress=False).policy(0)
    loss, cost = timed(lambda: jm.exploitability(env, policy))
    assert 0 <= loss <= 1, loss
    return cost | {"result": f"{loss:.6f}"}


CHECKS = {check.__name__: check for check in (tables, goofspiel, exploitability, soccer)}


def in_a_new_process(name):
    command = [sys.executable, "-m", "scripts.check_exact", "--here", name]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        print(json.dumps({"check": sys.argv[2], **CHECKS[sys.argv[2]]()}))
    else:
        print_rows(map(in_a_new_process, sys.argv[1:] or CHECKS))
