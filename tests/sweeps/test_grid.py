import functools

import jax
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.results.settings import change
from jaxmarl_minimax.sweeps.grid import Grid
from jaxmarl_minimax.sweeps.group import group_jobs
from tests.sweeps.walk import Walk, by_hand

sweep = functools.partial(jm.sweep, progress=False)


def test_64_numeric_points_compile_once_and_match_their_own_games(caplog):
    experiment = jm.Experiment(jm.make("random", states=3, rows=2, cols=2), opponent="random")
    grid = {
        "env.seed": [0, 1, 2, 3],
        "env.discount": [0, 0.1, 0.5, 0.7],
        "learner.exploration": [0.1, 0.2, 0.5, 1],
    }
    with jax.log_compiles():
        result = sweep(experiment, 3, 300, grid=grid, points=2)
    for program in ("prepare", "init", "advance", "evaluate", "policies_and_tables"):
        assert caplog.text.count(f"Compiling jit({program})") == 1

    point = {"env.seed": 2, "env.discount": 0.7, "learner.exploration": 0.2}
    game = jm.make("random", states=3, rows=2, cols=2, seed=2, discount=0.7)
    alone = jm.Experiment(game, jm.MinimaxQ(exploration=0.2), "random")
    run = jm.train(jax.random.key(1), alone, 300, points=2)
    np.testing.assert_allclose(result.policy(1, point), run.row, atol=1e-6)
    for name, curve in run.metrics.items():
        np.testing.assert_allclose(result.metrics[name].sel(point).sel(seed=1), curve, atol=1e-6)
    assert result.timings.updates == 64 * 3 * 300


def test_tables_are_shared_and_each_discount_is_solved_once(soccer):
    grid = {"learner.exploration": [0.1, 0.2, 0.3], "env.discount": [0.5, 0.9]}
    jobs = Grid.over(jm.Experiment(soccer), grid).jobs
    assert all(job.env.reward is soccer.reward for job in jobs)
    (group,), solved = group_jobs(jobs), []

    def prepare(job):
        solved.append(float(job.env.discount))
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), group.context)

    group.prepare(prepare)
    assert solved == pytest.approx([0.5, 0.9])
    varied = [x.shape for x in group.varied(range(6)) if x is not None]
    assert (6, 760) in varied  # the exact values
    assert (6, *soccer.reward.shape) not in varied


def test_sizes_form_groups_whose_policies_are_padded(tmp_path):
    sweep(Walk(), 2, 50, grid={"size": [3, 1], "drift": [0.5, 1]}, out=tmp_path)
    result = jm.load(tmp_path)
    positions = result.policies["params/position"]
    assert positions.shape == (2, 2, 2, 3)
    assert np.isnan(positions[1, ..., 1:]).all()
    assert result.finite.all()
    policy = result.arrays({"size": 1, "drift": 0.5})
    assert policy["params/position"][1].tolist() == [by_hand(1, 50, 0.5)]
    for seed, point, message in [
        (2, {"size": 1, "drift": 1}, "seed 2 is not one"),
        (0, {"size": 1}, "give a value for drift"),
        (0, {"size": 2, "drift": 1}, "choose from 3, 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.policy(seed, point)


@pytest.mark.parametrize(
    ("path", "values", "labels"),
    [
        ("drift", np.float32([0.1, 0.3]), [0.1, 0.3]),
        ("drift", [0.1 + 0.2, 1], [0.30000000000000004, 1.0]),
        ("drift", {"=slow": 0.1, "fäst": 1.0}, ["=slow", "fäst"]),
        ("extra", [True, False], [True, False]),
        ("extra", [(4, 4), None], ["(4,4)", "auto"]),
    ],
)
def test_labels_survive_the_folder_exactly(tmp_path, path, values, labels):
    result = sweep(Walk(), 2, 50, grid={path: values}, out=tmp_path)
    loaded = jm.load(tmp_path)
    assert loaded.metrics.identical(result.metrics)
    assert repr(loaded.grid) == repr({path: labels})
    assert loaded.final.distance.sel({path: labels[0]}).shape == (2,)


def test_wholes_are_changed_before_their_parts_and_are_labelled(soccer):
    axes = {
        "learner.initial_value": [1.0],
        "learner": [jm.QLearning(), jm.MinimaxQ(exploration=jm.Linear(1, 0.1))],
        "opponent": ["random", [1, 0, 0, 0, 0]],
        "env.rows": [2],
    }
    grid = Grid.over(jm.Experiment(soccer), axes)
    assert grid.labels.paths["learner"] == ["QLearning", "MinimaxQ(exploration=linear(1,0.1))"]
    assert {job.learner.initial_value for job in grid.jobs} == {1.0}
    assert {len(job.env.reward) for job in grid.jobs} == {10 * 9 * 2}
    with pytest.raises(ValueError, match="opponent must have shape"):
        change(jm.Experiment(soccer, opponent=np.full((760, 5), 0.2)), "env.rows", 2)
    assert change(Walk(), "extra", "huber").extra == "huber"


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"learner.exploratoin": [1]}, "did you mean 'learner.exploration'"),
        ({"env.row": [1]}, "did you mean 'env.rows'"),
        ({"opponent.exploration": [1]}, "unknown setting"),
        ({"restart": 0.1}, "list of one or more"),
        ({"restart": []}, "list of one or more"),
        ({"restart": [0, 0.0]}, "more than once"),
        ({"learner": [jm.MinimaxQ(), jm.MinimaxQ()]}, "more than once"),
        ({"restart": [0, 2]}, r"in \[0, 1\], not 2"),
        ({"restart": range(1000), "env.rows": range(1000)}, "from 1 to 100,000"),
        (["restart"], "must map paths"),
        ([], "list of one or more settings"),
        ([{"restart": 0}, {"restrat": 0}], "did you mean 'restart'"),
    ],
)
def test_a_bad_grid_is_named(soccer, grid, message):
    with pytest.raises(ValueError, match=message):
        sweep(jm.Experiment(soccer), 1, 1, grid=grid)
