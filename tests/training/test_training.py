import subprocess
import sys

import chex
import jax
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.training.train import evaluation_steps

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def experiment():
    return jm.Experiment(random_game(0, 10, 3, 4))


def test_curves_end_at_the_final_policys_own_scores(experiment):
    run, game = jm.train(KEY, experiment, 5000), experiment.env
    final = {name: curve[-1] for name, curve in run.metrics.items()}
    assert final["exploitability"] == pytest.approx(
        jm.exploitability(game, run.row).item(), abs=1e-5
    )
    assert final["value_error"] == pytest.approx(
        abs(run.tables.values - jm.solve_game(game).values).mean().item()
    )
    np.testing.assert_array_equal(final["opponent_start_policy"], run.col[game.initial.argmax()])
    assert run.metrics["exploitability"][0] > 2 * final["exploitability"]


def test_evaluation_and_jit_leave_the_run_as_it_was(experiment):
    plain = jm.train(KEY, experiment, 5000)
    jitted = jax.jit(lambda: jm.train(KEY, experiment, 5000, points=[1, 777]))()
    assert jitted.step.tolist() == [1, 777, 5000]
    chex.assert_trees_all_close(plain.tables, jitted.tables, atol=1e-6)


def test_vmap_over_settings(experiment):
    def run(exploration):
        learner = jm.MinimaxQ(exploration=exploration)
        return jm.train(KEY, jm.Experiment(experiment.env, learner), 500).tables.visits

    np.testing.assert_array_equal(jax.vmap(run)(np.float32([0.1, 0.9])), [run(0.1), run(0.9)])


@pytest.mark.parametrize("steps", [1, 7, 20, 21, 39, 1001, 2**31 - 1])
def test_there_are_21_points_or_one_for_every_step(steps):
    stops = evaluation_steps(steps, 21)
    assert (len(stops), stops[0], stops[-1]) == (min(21, steps + 1), 0, steps)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jm.train(KEY, x, 0), "steps must be a whole number"),
        (lambda x: jm.train(KEY, x, 2**31), "steps must be a whole number"),
        (lambda x: jax.jit(jm.train)(KEY, x, 5), "steps must be static"),
        (lambda x: jm.train(KEY, x, 5, points=[6]), "a step from 0 to 5"),
        (lambda x: jm.train(KEY, x.env, 5), "must be an Experiment"),
        (lambda x: jm.solve_game([[1, 2]]), "must be a MarkovGame"),
        (lambda x: jm.Experiment("soccer"), "env must be a MarkovGame"),
        (lambda x: jm.Experiment(x.env, jm.MinimaxQ), "learner must be"),
        (lambda x: jm.Experiment(x.env, opponent="randm"), "did you mean 'random'"),
        (lambda x: jm.Experiment(x.env, opponent=[0.5, 0.5]), "opponent must have shape"),
    ],
)
def test_bad_arguments_are_named(experiment, call, message):
    with pytest.raises(ValueError, match=message):
        call(experiment)


def test_importing_is_lazy_and_leaves_jax_alone():
    program = (
        "import sys, jaxmarl_minimax as jm, jaxmarl_minimax.cli; assert 'jax' not in sys.modules;"
        "import jax; before = dict(jax.config.values); [getattr(jm, name) for name in jm.__all__];"
        "assert before.items() <= jax.config.values.items() and not jax.live_arrays()"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
