import dataclasses
import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import chex
import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.core.pytree import by_path, frozen
from jaxmarl_minimax.results.description import Description, describe
from jaxmarl_minimax.results.rebuild import rebuild
from tests.sweeps.walk import Walk

STORED = Path(__file__).with_name("format-1")


def scaled(factor):
    return lambda x: factor * x


def network(activation):
    class Network(nn.Module):
        sizes: tuple[int, ...] = (4, 4)

        @nn.compact
        def __call__(self, x):
            return activation(nn.Dense(self.sizes[0])(x))

    return Network


def static_values():
    return [
        *("huber", (4, 4), (4, 5), None, nn.relu, nn.tanh, jax.numpy.float32, jax.numpy.bfloat16),
        *(optax.adam(1e-3), optax.adam(2e-3), optax.sgd(1e-3)),
        *(optax.adam(optax.linear_schedule(1e-3, 0, steps)) for steps in (10, 20)),
        *(scaled(2), scaled(3), scaled(np.ones(100)), jax.jit(scaled(4)), jax.jit(scaled(5))),
        *(functools.partial(scaled, 2), functools.partial(scaled, 3)),
        *(nn.Dense(3), nn.Dense(4), nn.Sequential([nn.Dense(3), nn.relu])),
        *(network(nn.relu)(), network(nn.relu)((4, 5))),
    ]


def described():
    return [json.dumps(describe(Walk(extra=value))) for value in static_values()]


def test_descriptions_tell_code_apart_and_are_the_same_in_another_process():
    mine = described()
    assert len(set(mine)) == len(mine)
    assert "0x" not in str(mine)
    code = "from tests.results.test_description import described; print(described())"
    other = subprocess.run([sys.executable, "-c", code], cwd=STORED.parents[2], capture_output=True)
    assert other.stdout.decode().strip() == str(mine)


def test_what_is_given_must_have_been_made_with_the_same_numbers():
    experiment = jm.Experiment(jm.make("pursuit"), jm.SharedDQN(optimiser=optax.adam(0.1)))
    assert round_trip(experiment, **{"learner.optimiser": optax.adam(0.1)}).learner.optimiser
    with pytest.raises(ValueError, match=r"learner\.optimiser: not what the sweep ran with"):
        round_trip(experiment, **{"learner.optimiser": optax.adam(0.2)})


def test_using_a_module_does_not_change_its_description():
    module = network(nn.relu)()
    before = describe(module)
    module.init(jax.random.key(0), np.ones((1, 2)))
    assert describe(module) == before


def round_trip(experiment, part="", **given):
    described = Description.of([experiment], precision="float32")
    shared = json.loads(json.dumps(described.shared))
    return rebuild(Description(described.sweep, shared, [{}], described.arrays), 0, part, given)


def test_the_librarys_own_classes_are_rebuilt(soccer):
    for game in (soccer, soccer.mirrored()):
        for opponent in ("self", "random", [0, 0.1, 0.2, 0.3, 0.4], jm.WolfPHC()):
            experiment = jm.Experiment(game, jm.QLearning(jm.ByVisits(3), 0.3), opponent)
            chex.assert_trees_all_equal(round_trip(experiment), experiment)


def test_a_users_own_code_has_to_be_given(soccer):
    @frozen
    class Mine:
        rate: float

        def __call__(self, clock, visits):
            return self.rate

    experiment = jm.Experiment(soccer, jm.MinimaxQ(exploration=Mine(0.3)))
    with pytest.raises(ValueError, match=r"was Mine.*given=\{'learner.exploration': \.\.\.\}"):
        round_trip(experiment)
    with pytest.raises(ValueError, match=r"learner\.exploration\.rate: not what the sweep ran"):
        round_trip(experiment, **{"learner.exploration": Mine(0.4)})
    assert (
        round_trip(experiment, **{"learner.exploration": Mine(0.3)}).learner.exploration.rate == 0.3
    )
    chex.assert_trees_all_equal(round_trip(experiment, "env"), soccer)


def test_a_field_that_a_class_has_gained_or_lost_is_never_guessed(monkeypatch):
    stored = Description.of([jm.Ramp(1.0, 0.0, 0.3)], precision="float32")
    del stored.shared["share"]
    with pytest.raises(ValueError, match=r"before Ramp had share.*given=\{'share'"):
        rebuild(stored, 0, "", {})
    assert rebuild(stored, 0, "", {"share": 0.7}).share == 0.7
    monkeypatch.setattr(jm.Ramp, "before_added", (("share", 1.0),), raising=False)
    assert rebuild(stored, 0, "", {}).share == 1
    stored.shared["delay"] = 2
    with pytest.raises(ValueError, match="ran with delay, which this version's Ramp does not"):
        rebuild(stored, 0, "", {})


def test_the_learners_policy_needs_no_metric_or_opponent_of_the_users():
    env, learner = jm.make("large-soccer"), jm.MinimaxDQN(hidden=(4,))
    made = jm.Experiment(env, learner, lambda _: np.ones(5) / 5, metrics={"own": lambda _: 1})
    weights = by_path({"network": made.job.param_shapes("row")})
    result = dataclasses.replace(
        jm.sweep(Walk(), 1, 1, progress=False),
        description=Description.of([made], precision="float32"),
        policies={name: np.zeros((1, *x.shape), x.dtype) for name, x in weights.items()},
        shapes=[{"points": [0], "policies": {name: x.shape for name, x in weights.items()}}],
        jobs=(),
    )
    assert result.policy().agent.hidden == result.policy(player="row").agent.hidden == (4,)
    with pytest.raises(ValueError, match=r"opponent was <lambda>.*given="):
        result.policy(player="col")
    assert result.policy(player="col", given={"opponent": made.opponent}) is made.opponent


def test_a_stored_run_of_format_1_still_opens():
    """`train random --seeds 2 --steps 200 --set env.states=4,6 --set env.discount=0.1,0.9`."""
    result = jm.load(STORED)
    assert result.grid == {"env.states": [4, 6], "env.discount": [0.1, 0.9]}
    point = {"env.states": 4, "env.discount": 0.9}
    game, policy = result.experiment(point).env, result.policy(1, point)
    score = result.final.exploitability.sel(point).sel(seed=1).item()
    assert jm.exploitability(game, policy) == pytest.approx(score, abs=1e-4)


def test_a_folder_cannot_name_other_classes_or_hide_changed_tables(tmp_path):
    folder, point = (
        shutil.copytree(STORED, tmp_path / "run"),
        {"env.states": 4, "env.discount": 0.9},
    )
    result = jm.load(folder)
    name = result.description.varied[1]["env.reward"]["sha256"]
    result.description.arrays[name][0, 0, 0, 0] += 1
    with pytest.raises(ValueError, match=r"env\.reward: not what the sweep ran with"):
        result.experiment(point)
    settings = folder / "settings.json"
    settings.write_text(settings.read_text().replace("MinimaxQ", "Checkpoints"))
    with pytest.raises(ValueError, match="learner was Checkpoints"):
        jm.load(folder).experiment(point)
