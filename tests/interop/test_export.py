import json
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.core.agent import Hooks
from jaxmarl_minimax.envs.soccer import State
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.envs.teams import as_teams
from tests.training.toys import Recall, Reinforce, Remembering, Tag

RELEASED = Path(__file__).parents[1] / "results"
RNG = np.random.default_rng(0)
WITHOUT_JAX = """
import sys, numpy as np, onnxruntime
session = onnxruntime.InferenceSession("policy.onnx")
np.save("actions.npy", *session.run(None, {"observation": np.load("seen.npy")}))
assert "jax" not in sys.modules
"""


def with_random_weights(agent, env, name):
    teams = as_teams(env)

    def first_weights(key):
        team, view = teams.teams[name], teams.observe(teams.reset(key))[name]
        memory = Hooks(agent).initial_memory(team, team.agents)
        return agent.init(key, team, view._replace(memory=memory)).params

    shapes = jax.eval_shape(first_weights, jax.random.key(0))
    params = jax.tree.map(lambda x: jnp.asarray(RNG.normal(0, 0.3, x.shape), x.dtype), shapes)
    return jm.Policy.of(agent, teams, name, params)


def answers(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, jax.device_get(inputs))


def test_the_command_writes_a_released_swarm_that_runs_without_jax(run):
    status, out, _ = run(f"export {RELEASED / 'format-1-pursuit'} --run 1 --json")
    assert (status, json.loads(out)["outputs"]) == (0, {"actions": "int32[batch]"})
    # Offsets grow with the unit of length, and the field falls as its square.
    units = np.repeat([[x, x, x**-2, x**-2] for x in (0.01, 1, 100)], 2000, 0)
    np.save("seen.npy", seen := (RNG.normal(size=units.shape) * units).astype(np.float32))
    subprocess.run([sys.executable, "-c", WITHOUT_JAX], check=True)
    expected = jm.load(RELEASED / "format-1-pursuit").policy(1)(seen)
    assert (np.load("actions.npy") == expected).mean() >= 0.999
    assert len(np.unique(expected)) > 4


@pytest.mark.parametrize(("sensor", "unit"), [("field", 0.01), ("ranges", 100)])
def test_the_file_scales_its_inputs_as_the_policy_does(sensor, unit, tmp_path):
    lengths = "speed", "target_speed", "collision_radius", "start_gap", "path_size"
    env = jm.make("pursuit", sensor=sensor, **{x: getattr(jm.Pursuit, x) * unit for x in lengths})
    policy = with_random_weights(jm.SharedDQN(), env, "agents")
    jm.export(policy, tmp_path / "policy.onnx")
    scale = np.asarray(env.observation_scale)
    seen = (RNG.normal(0, 0.2, (4000, len(scale))) * scale).astype(np.float32)
    (actions,) = answers(tmp_path / "policy.onnx", {"observation": seen})
    assert (actions == policy(seen)).mean() >= 0.999
    assert len(np.unique(actions)) > 4


def test_minimax_dqn_gives_its_mixed_strategy(tmp_path):
    policy, path = jm.load(RELEASED / "format-1-large-soccer").policy(0), tmp_path / "row.onnx"
    as_released = [[0.14392, 0, 0, 0.02257, 0.83352]]
    assert jm.export(policy, path).inputs == {"observation": "float32[batch, 39]"}
    features = jax.vmap(policy.team.game.observe)(state := State(*jnp.int32([[5], [6], [0]])))
    np.testing.assert_allclose(*answers(path, {"observation": features}), as_released, atol=1e-4)
    jm.export(policy, path, from_state=True)
    named = {f"state/{name}": x for name, x in state._asdict().items()}
    np.testing.assert_allclose(*answers(path, named), as_released, atol=1e-4)


def test_a_game_with_masks_is_exported_from_its_state(tmp_path):
    game, states = random_game(2, states=20, rows=3, cols=4, illegal=0.3), jnp.arange(20)
    policy = with_random_weights(jm.MinimaxDQN(), game, "col")
    assert jm.export(policy, tmp_path / "col.onnx").inputs == {"state": "int32[batch]"}
    (prob,) = answers(tmp_path / "col.onnx", {"state": states})
    np.testing.assert_allclose(prob, jax.vmap(policy)(states), atol=1e-4)
    assert not prob[~game.col_legal].any()
    assert (prob.max(1) < 0.9).any()


def test_a_team_has_an_input_for_each_part_and_for_its_mask(tmp_path):
    policy = with_random_weights(Reinforce(), Tag(), "hunters")
    jm.export(policy, tmp_path / "hunters.onnx")
    light, legal = np.float32([[1, 0], [0, 1]]), np.array([[True, True, False], [True] * 3])
    inputs = {"observation/light": light, "observation/clock": np.full((2, 1, 1), 2, np.int32)}
    (prob,) = answers(tmp_path / "hunters.onnx", inputs | {"legal": legal})
    weights = np.exp(np.c_[[2, 2], light] @ policy.params) * legal
    np.testing.assert_allclose(prob, weights / weights.sum(1, keepdims=True), atol=1e-6)


def test_a_recurrent_ppo_evader_gives_probabilities_and_its_next_memory(tmp_path):
    env, path = jm.make("chase", horizon=4), tmp_path / "evader.onnx"
    policy = with_random_weights(jm.PPO(recurrent=True), env, "evader")
    policy = jax.tree.map(
        lambda x: abs(x) if np.ndim(x) < 2 else x / 5, policy
    )  # as variances must be
    assert list(jm.export(policy, path).outputs) == ["probabilities", "next_memory"]
    memory = expected = policy.initial_memory(5)
    for seen in RNG.normal(size=(3, 5, 20)).astype(np.float32):
        view = jm.View(jnp.asarray(seen), memory=expected)
        prob, memory = answers(path, {"observation": seen, "memory": memory})
        np.testing.assert_allclose(prob, jax.jit(jm.Policy.probabilities)(policy, view), atol=1e-4)
        expected = jax.jit(jm.Policy.remember)(policy, view, jnp.zeros(5, jnp.int32))
    assert prob.max() < 0.99


def test_memory_goes_in_and_comes_out(tmp_path):
    policy = jm.Policy.of(Remembering(), as_teams(Recall()), "agents", jnp.array([[-1.0, 1.0]]))
    written = jm.export(policy, tmp_path / "recall.onnx", env=Recall())
    assert list(written.outputs) == ["actions", "next_memory"]
    memory = np.zeros((2, 1), np.float32)
    for cue in np.float32([[[1], [-1]], [[0], [0]], [[0], [0]]]):
        actions, memory = answers(tmp_path / "recall.onnx", {"observation": cue, "memory": memory})
    assert actions.tolist() == [1, 0]


@jm.frozen
class Conferring(Reinforce):
    def inputs(self, view):
        return view.observation - view.observation.max(0, keepdims=True)


@jm.frozen
class Special(Reinforce):
    def inputs(self, view):
        return jax.lax.lgamma(view.observation)


@pytest.mark.parametrize(
    ("agent", "weight", "message"),
    [
        (Conferring(), 1.0, "was not written: it agrees with the policy on only"),
        (Special(), 1.0, "uses lgamma, which export cannot write"),
        (Reinforce(), np.nan, "not all finite"),
    ],
)
def test_a_refusal_leaves_the_file_that_was_there(agent, weight, message, tmp_path):
    (path := tmp_path / "policy.onnx").write_text("earlier")
    policy = jm.Policy.of(agent, as_teams(Recall()), "agents", jnp.array([[weight, -1.0]]))
    with pytest.raises(ValueError, match=message):
        jm.export(policy, path)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["earlier"]


def test_a_markov_games_policy_is_looked_up_by_state(run):
    result = jm.load(RELEASED / "format-1")
    point = {path: labels[0] for path, labels in result.grid.items()}
    chosen = " ".join(f"--set {path}={label}" for path, label in point.items())
    assert "state int32[batch]" in run(f"export {RELEASED / 'format-1'} {chosen} --player col")[1]
    (prob,) = answers("policy.onnx", {"state": np.int32([1, 0])})
    np.testing.assert_array_equal(prob, result.policy(0, point, player="col")[[1, 0]])


def test_mistakes_are_named(run, monkeypatch):
    with pytest.raises(ValueError, match="must be one that was trained"):
        jm.export("scripted", "policy.onnx")
    assert "must end in .onnx" in run(f"export {RELEASED / 'format-1-pursuit'} --out run.json")[2]
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install '.[onnx]'" in run(f"export {RELEASED / 'format-1-pursuit'}")[2]
