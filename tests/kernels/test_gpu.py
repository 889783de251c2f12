"""The program that a GPU thread runs is plain JAX, so most of it can be tested without a GPU."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxmarl_minimax as jm
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.kernels import cpu, gpu, kernel, obstacles, primitive, read, write
from jaxmarl_minimax.kernels.batch import Batch, run_in_lockstep, run_in_turn
from jaxmarl_minimax.kernels.compiler.machine import UnsupportedError
from jaxmarl_minimax.kernels.compiler.scalar_functions import LIBRARY_FUNCTIONS
from jaxmarl_minimax.kernels.gpu.thread import Thread
from jaxmarl_minimax.solvers.matrix import solve_one
from jaxmarl_minimax.training.tabular_job import Rules, _play
from scripts import own_learners
from scripts.families import FAMILIES, relative_gap
from tests.kernels.generated import SMALL_SHAPES, generate

needs_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


def batch_of(function, *args):
    """The kernel call that `function` makes."""
    (call,) = [
        equation
        for equation in jax.make_jaxpr(function)(*args).eqns
        if equation.primitive.name == "jit"
    ]
    *_, launch = call.params["jaxpr"].eqns
    assert launch.primitive is primitive.kernel_p
    return launch.params["program"]


def thread_by_thread(batch):
    inputs, shapes = gpu.buffers(batch)
    fresh = jax.tree.map(lambda shape: jax.new_ref(jnp.zeros_like(shape)), shapes)
    run = lambda item, _: gpu.run_item(Thread({}), batch, item, inputs, fresh)  # noqa: E731
    lax.fori_loop(jnp.int32(0), jnp.int32(batch.size), run, None)
    return gpu.results(batch, inputs, jax.tree.map(jax.freeze, fresh))


def run_with(backend, function, mapped, *shared):
    """Run a kernel on one backend, over the leading axis of its first argument."""
    program = batch_of(function, jax.tree.map(lambda x: x[0], mapped), *shared)
    args = [*jax.tree.leaves(mapped), *(jnp.asarray(x)[None] for x in jax.tree.leaves(shared))]
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        launch = jax.jit(lambda *args: backend(Batch(program, args[0].shape[:1], args)))
        return launch(*jax.device_get(args))


@pytest.mark.parametrize("backend", [thread_by_thread, run_in_lockstep, run_in_turn])
def test_every_backend_solves_alike(backend):
    games = FAMILIES["uniform"](np.random.default_rng(0), (200, 3, 4)).astype(np.float32)
    solve = functools.partial(run_with, function=kernel(solve_one), mapped=games)
    chex.assert_trees_all_close(solve(backend), solve(cpu.run), atol=1e-6)


@pytest.mark.parametrize("backend", [thread_by_thread, run_in_lockstep, run_in_turn])
def test_every_backend_trains_alike(backend):
    game = random_game(0, 20, 3, 2, outcomes=10, illegal=0.2)
    experiment = jm.Experiment(game, jm.MinimaxQ(initial_noise=1.0), jm.WolfPHC())
    context = experiment.prepare()
    runs = jax.vmap(functools.partial(experiment.init, context))(
        jax.random.split(jax.random.key(0), 3)
    )
    shared = (
        runs.stream[0],
        Rules(game, experiment.learner, experiment.opponent, experiment.restart),
        context.simulator,
        np.float32(1),
        Clock(np.int32(0), np.int32(300)),
        np.int32(300),
    )
    results = [run_with(x, _play, runs.play, *shared) for x in (backend, cpu.run)]
    chex.assert_trees_all_close(*results, atol=1e-4)


def test_indices_out_of_range_stay_inside_the_items_own_table():
    tables = np.arange(3 * 40, dtype=np.float32).reshape(3, 40)
    move = kernel(lambda table, i: write(table, -read(table, i), -i))
    for backend in (thread_by_thread, run_in_lockstep, cpu.run):
        (moved,) = run_with(backend, move, tables, np.int32(1000))
        np.testing.assert_array_equal(moved, np.c_[tables[:, :-1], -tables[:, -1]])


@pytest.mark.parametrize("seed", range(6))
def test_a_thread_runs_generated_programs(seed):
    program, batch = generate(seed, SMALL_SHAPES[:4], length=6)
    with jax.numpy_rank_promotion("allow"):
        found = [
            run_with(x, kernel(lambda args: program(*args)), batch)
            for x in (thread_by_thread, cpu.run)
        ]
    jax.tree.map(np.testing.assert_array_equal, *found)


def test_a_program_too_large_for_a_thread_is_declined():
    with pytest.raises(UnsupportedError, match="over 170 elements"):
        run_with(
            thread_by_thread, kernel(lambda x: jnp.outer(x, x).sum()), np.ones((2, 40), np.float32)
        )


@pytest.fixture
def hopper(monkeypatch):
    if jax.default_backend() != "gpu":
        monkeypatch.setattr(gpu, "has_threads", lambda: True)
    elif not gpu.has_threads():
        pytest.skip("this card runs in lockstep")


def lowered_for_cuda(function, *args):
    """Whether it runs as threads, and if not, why."""
    traced = jax.jit(function).trace(*args)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    return "mosaic_gpu" in text, obstacles(traced.jaxpr.jaxpr, "gpu")


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize(
    "players",
    [(jm.MinimaxQ(), "random"), (own_learners.DoubleQ(), own_learners.ActorCritic())],
    ids=["ours", "a user's"],
)
def test_training_lowers_to_a_pallas_kernel(soccer, players):
    experiment = jm.Experiment(soccer, *players)
    context, step = experiment.prepare(), np.int32(0)
    args = experiment, context, experiment.init(context, jax.random.key(0)), Clock(step, step), step
    assert lowered_for_cuda(jm.Experiment.advance, *args) == (True, [])


@pytest.mark.usefixtures("hopper")
def test_a_thread_has_the_cpus_operations():
    def everything(x, n):
        functions = (
            getattr(lax, name)
            for name in LIBRARY_FUNCTIONS - {"atan2", "lgamma", "nextafter", "pow"}
        )
        floats = (
            x % 3,
            x**-2,
            x**x,
            x // 2,
            jnp.round(x),
            jnp.arctan2(x, x),
            *(f(x) for f in functions),
        )
        return floats, n % 3, n.astype(bool), n.astype(np.int8) * 2, lax.select_n(n, x, -x, 2 * x)

    assert lowered_for_cuda(kernel(everything), np.float32(1), np.int32(1)) == (True, [])


@pytest.mark.usefixtures("hopper")
def test_an_operation_that_mosaic_lacks_is_named_and_runs_in_lockstep():
    as_threads, (obstacle,) = lowered_for_cuda(kernel(lax.lgamma), np.float32(1))
    assert not as_threads
    assert "lgamma" in obstacle


def assert_gpu_matches_cpu(train, seeds):
    on_gpu = jax.device_get(jax.jit(train)(seeds))
    with jax.default_device(jax.devices("cpu")[0]):
        on_cpu = jax.device_get(jax.jit(train)(seeds))
    # Rounding differs, so now and then a draw falls the other way and the two runs part.
    together = (on_gpu.tables.visits == on_cpu.tables.visits).reshape(*seeds.shape, -1).all(-1)
    assert together.mean() > 0.95
    for side in ("tables", "opponent_tables"):
        q = [getattr(run, side).q[together] for run in (on_gpu, on_cpu)]
        np.testing.assert_allclose(*q, atol=1e-4)


@needs_gpu
@pytest.mark.parametrize(
    "seeds", [3, 2500, 40_000], ids=["a warp each", "part warps", "full warps"]
)
def test_the_gpu_trains_as_the_cpu_does(seeds):
    experiment = jm.Experiment(random_game(0, 20, 4, 5), jm.MinimaxQ(initial_noise=1.0))
    train = jax.vmap(lambda seed: jm.train(jax.random.key(seed), experiment, 300, points=3))
    assert_gpu_matches_cpu(train, np.arange(seeds))


@needs_gpu
@pytest.mark.parametrize("actions", [8, 13], ids=["in threads", "in lockstep"])
def test_the_gpu_keeps_the_guarantee_in_tracked_games(actions):
    experiment = jm.Experiment(random_game(0, 20, actions, actions))
    train = jax.vmap(lambda seed: jm.train(jax.random.key(seed), experiment, 3000, points=1).tables)
    tables = jax.jit(train)(np.arange(200))
    assert relative_gap(tables.q, tables.policy, tables.reply).max() <= 1e-5


@needs_gpu
@pytest.mark.parametrize("baseline", [jm.QLearning, jm.JointActionLearner, jm.WolfPHC])
def test_baselines_train_on_the_gpu_as_on_the_cpu(baseline):
    experiment = jm.Experiment(random_game(0, 20, 3, 4, illegal=0.2), baseline(initial_noise=1.0))
    train = jax.vmap(lambda seed: jm.train(jax.random.key(seed), experiment, 100, points=1))
    assert_gpu_matches_cpu(train, np.arange(200))


@needs_gpu
@pytest.mark.parametrize(("states", "points"), [(1, 5), (20, 1)])
def test_updates_in_place_survive_an_outer_loop(states, points):
    experiment = jm.Experiment(random_game(0, states, 2, 2))
    train = jax.vmap(lambda seed: jm.train(jax.random.key(seed), experiment, 300, points=points))
    assert_gpu_matches_cpu(functools.partial(lax.map, train), np.arange(1536).reshape(3, 512))


def test_a_kernel_leaves_the_slices_that_it_is_given_as_they_were():
    tables = np.arange(3 * 512 * 64, dtype=np.float32).reshape(3, 512, 64)
    mark = jax.vmap(kernel(lambda table: write(table, -1, 5)))
    given = jnp.asarray(tables)
    marked = jax.jit(functools.partial(lax.map, mark))(given)
    np.testing.assert_array_equal(given, tables)
    np.testing.assert_array_equal(marked, np.where(np.arange(64) == 5, -1, tables))
