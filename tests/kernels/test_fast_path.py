"""Off the fast path, results stay the same and take ten times as long. No test uses a clock."""

import os
import re
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.kernels import native
from jaxmarl_minimax.kernels.cpu import object_cache
from jaxmarl_minimax.kernels.cpu.machine import LLVMMachine
from jaxmarl_minimax.sweeps.group import group_jobs
from jaxmarl_minimax.sweeps.plan import Plan
from jaxmarl_minimax.sweeps.programs import compile_programs
from scripts import own_learners

pytestmark = pytest.mark.usefixtures("on_cpu")
STATES = 1777


@jm.frozen
class LooksBack(own_learners.ActorCritic):
    """Reads the old table after writing it, where the new one says, and may discard the write."""

    def update(self, tables, seat, step, clock):
        old = tables["logits"]
        new = old.at[step.state, step.action].add(step.reward)
        values = tables["values"].at[step.state].set(old[step.state, new[step.state].argmax()])
        return {"logits": jnp.where(step.reward > 0, new, old), "values": values}


@jm.frozen
class Branches(own_learners.ActorCritic):
    """Chooses between writes, and reads old tables after a branch and a scatter of many."""

    def update(self, tables, seat, step, clock):
        logits, values, good = tables["logits"], tables["values"], step.reward > 0
        here, there = (logits.at[state, step.action] for state in (step.state, step.successor))
        spread = values.at[step.state + jnp.arange(8, dtype=jnp.int32)].add(step.reward)
        maybe = jax.lax.cond(good, lambda: spread.at[step.state].add(1), lambda: spread)
        change = values[step.successor] + spread[step.state]
        return {"logits": jnp.where(good, here.add(change), there.add(-1)), "values": maybe}


@jm.frozen
class Digamma(own_learners.ActorCritic):
    def update(self, tables, seat, step, clock):
        zero = jax.lax.digamma(step.discount + 1) * 0
        return super().update(tables, seat, step._replace(reward=step.reward + zero), clock)


def compiled_text(function, *args):
    return jax.jit(function).lower(*args).compile().as_text()


def longest_loop(experiment, monkeypatch):
    """Over an array's elements, in training that is checked to be native code alone."""
    lengths, repeat, zero = [0], LLVMMachine.repeat, np.int32(0)
    context = jax.eval_shape(jm.Experiment.prepare, experiment)
    run = jax.eval_shape(jm.Experiment.init, experiment, context, jax.random.key(0))
    monkeypatch.setattr(
        LLVMMachine, "repeat", lambda self, n, *rest: lengths.append(n) or repeat(self, n, *rest)
    )
    advance = jax.jit(jm.Experiment.advance, donate_argnums=2)
    text = advance.lower(experiment, context, run, jm.Clock(zero, zero), zero).compile().as_text()
    assert_native(text)
    assert not re.search(rf"\[{STATES}\S* copy\(", text)
    return max(lengths)


def assert_native(text, branches=0):
    assert 'custom_call_target="jaxmarl_minimax_' in text
    assert re.findall(r" (while|conditional)\(", text) == ["conditional"] * branches


@pytest.mark.parametrize(
    ("learner", "opponent", "actions", "illegal"),
    [
        (jm.MinimaxQ(), "random", 5, 0),
        (jm.MinimaxQ(), jm.JointActionLearner(), 2, 0),
        (jm.MinimaxQ(), jm.WolfPHC(), 4, 0.3),
        (jm.MinimaxQ(), jm.QLearning(), 8, 0.3),
        (jm.MinimaxQ(), "random", 20, 0),
        (own_learners.DoubleQ(), own_learners.ActorCritic(), 5, 0.3),
        (own_learners.DoubleQ(), Branches(), 50, 0),
        (own_learners.OptimisticMinimaxQ(), LooksBack(), 3, 0),
        *((x(), "random", 6, 0) for x in (own_learners.RegretMatching, own_learners.ExpectedSarsa)),
    ],
    ids=lambda x: str(x).partition("(")[0],
)
def test_a_step_is_native_and_touches_no_whole_table(
    learner, opponent, actions, illegal, monkeypatch
):
    game = random_game(0, STATES, actions, actions, outcomes=1, illegal=illegal)
    assert longest_loop(jm.Experiment(game, learner, opponent), monkeypatch) < STATES // 20


def test_a_step_that_does_touch_a_whole_table_is_noticed(monkeypatch):
    @jm.frozen
    class Forgetful(own_learners.ActorCritic):
        def update(self, tables, seat, step, clock):
            return tables | {"values": 0.9 * tables["values"]}

    experiment = jm.Experiment(random_game(0, STATES, 2, 2), Forgetful())
    assert longest_loop(experiment, monkeypatch) >= STATES // 20


@pytest.mark.parametrize("shape", [(7, 3, 4), (2, 3, 64, 64), (200, 300)], ids=str)
def test_solve_matrix_is_native(shape):
    assert_native(compiled_text(jm.solve_matrix, np.zeros(shape, np.float32)))


def test_the_markov_solvers_and_the_pursuit_are_native(soccer):
    policy, pursuit, key = np.full(5, 0.2), jm.make("pursuit"), jax.random.key(0)
    assert_native(compiled_text(lambda row: jm.exploitability(soccer, row), policy))
    # A match branches once, from the occupancy's kernel to the iteration's.
    assert_native(compiled_text(lambda row: jm.match(soccer, row, row), policy), branches=1)
    assert_native(compiled_text(lambda x: x.step(key, x.reset(key), np.zeros(8, int)), pursuit))


def test_an_unknown_operation_is_named_and_changes_no_result(capsys):
    with pytest.warns(UserWarning, match="off the fast path, because of digamma"):
        jm.check_learner(Digamma())
    curves = []
    for learner in (own_learners.ActorCritic(), Digamma()):
        result = jm.sweep(jm.Experiment(random_game(0, 30, 3, 3), learner), 3, 200, points=2)
        assert ("because of digamma" in capsys.readouterr().err) == isinstance(learner, Digamma)
        curves.append(result.metrics.start_policy)
    np.testing.assert_allclose(*curves, atol=1e-5)


@pytest.mark.slow
def test_a_later_process_finds_its_code_in_the_persistent_cache(tmp_path):
    def value(payoff, then=""):
        program = (
            f"import jaxmarl_minimax as jm; {then}print(float(jm.solve_matrix({payoff}).value))"
        )
        settings = {
            "JAX_PLATFORMS": "cpu",
            "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        return float(
            subprocess.check_output([sys.executable, "-c", program], env=os.environ | settings)
        )

    no_compiler = "from jaxmarl_minimax.kernels.cpu import native; native._compile = None; "
    assert value([[4.0, 1, 9], [1, 2, 9]]) == 1.75
    assert value([[8.0, 2, 9], [2, 4, 9]], no_compiler) == 3.5


def test_damaged_code_in_the_cache_is_never_run():
    key = uuid.uuid4().hex  # the cache outlives a run of the tests
    assert object_cache.get_or_make(key, lambda: b"first") == b"first"
    assert object_cache.get_or_make(key, lambda: b"second") == b"first"
    (path,) = Path(jax.config.jax_compilation_cache_dir).glob(f"*/{key}")
    path.write_bytes(path.read_bytes()[:-1])
    assert object_cache.get_or_make(key, lambda: b"third") == b"third"


def test_an_exported_solver_needs_no_native_code():
    payoff = np.float32([[4, 1, 9], [1, 2, 9]])
    exported = jax.export.export(jax.jit(lambda x: jm.solve_matrix(x).value))(payoff)
    assert "jaxmarl_minimax_" not in re.findall(r"custom_call @(\w{16})", exported.mlir_module())
    assert exported.call(payoff) == 1.75


def test_the_pursuit_keeps_its_gradient():
    def reward(speed):
        env = jm.Pursuit(speed=speed)
        return env.step(key := jax.random.key(0), env.reset(key), np.arange(8)).reward.sum()

    slope = (reward(0.051) - reward(0.049)) / 0.002
    assert jax.grad(reward)(0.05).item() == pytest.approx(slope.item(), rel=0.01)


def test_what_cannot_be_native_runs_as_plain_jax(capsys):
    class Unregistered(jm.Pursuit):
        pass

    @native
    def noisy(x):
        jax.debug.print("seen", ordered=True)
        return 2 * x

    key = jax.random.key(0)
    assert jax.jit(noisy)(2.0) == 4
    jax.effects_barrier()
    assert capsys.readouterr().out == "seen\n"
    np.testing.assert_allclose(
        Unregistered().reset(key).sensed, jm.Pursuit().reset(key).sensed, atol=1e-4
    )


def test_the_pursuit_exports_for_any_batch_size():
    reset = jax.jit(jax.vmap(lambda key: jm.Pursuit().reset(key).pursuers))
    keys = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 2"), np.uint32)
    given = jax.random.split(jax.random.PRNGKey(0), 3)
    np.testing.assert_allclose(jax.export.export(reset)(keys).call(given), reset(given), atol=1e-6)


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_sweep_copies_no_table_from_call_to_call(seeds):
    (group,) = group_jobs([jm.Experiment(random_game(0, STATES, 2, 2), opponent="random")])
    mesh = jax.sharding.Mesh(np.array(jax.devices("cpu")[:1]), ("rows",))
    with ThreadPoolExecutor() as pool:
        programs = compile_programs(group, Plan(1, seeds, seeds, 1, 1), mesh, pool)
    assert_native(programs.advance.as_text())
    for program in (programs.advance, programs.evaluate):
        assert not re.search(rf"s32\[[\d,]*{STATES},2,2\]\S* (copy|fusion)\(", program.as_text())
