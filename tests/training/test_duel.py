import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.soccer import State, positions
from jaxmarl_minimax.envs.standard_games import random_game
from scripts.hard_games import corridor

KEY = jax.random.key(0)
SMALL = {"hidden": (32, 32), "parallel": 32, "batch_size": 128, "replay_size": 2**15}


def test_a_network_and_a_table_each_learn_their_side_of_a_masked_game():
    game = random_game(1, states=5, rows=3, cols=4, illegal=0.3, discount=0.5)
    run = jm.train(KEY, jm.Experiment(game, jm.MinimaxQ(), jm.MinimaxDQN(**SMALL)), 3000, points=1)
    assert run.metrics["exploitability"][-1] < 0.02
    assert jm.exploitability(game, run.col, player="col") < 0.04
    legal = game.row_legal[:, :, None] & game.col_legal[:, None, :]
    assert not legal.all()
    assert not run.tables.visits[~legal].any()
    assert run.tables.visits.sum() == 3000 * 32


@pytest.mark.optimised
def test_the_commands_train_and_evaluate_minimax_dqn(run):
    line = "train soccer --learner minimax-dqn --opponent random --seeds 1 --steps 4000 --out dqn"
    small = " --set env.rows=2 --set env.cols=3 --set learner.batch_size=128 --json"
    trained = json.loads(run(line + small)[1])
    assert trained["exploitability"] < 0.06
    again = json.loads(run("evaluate dqn --json")[1])
    assert again["exploitability"] == pytest.approx(trained["exploitability"], abs=1e-4)
    assert again["win"] > 10 * again["loss"]
    assert "has no trajectories" in run("evaluate dqn --trajectories a.npz")[2]


def test_soccer_as_functions_is_soccer_as_tables(soccer):
    env, rng = jm.make("large-soccer", rows=4, cols=5), np.random.default_rng(0)
    states = State(*map(jnp.int32, positions(20)))
    row, col = rng.integers(5, size=(2, 760))
    step = jax.jit(jax.vmap(env.step))(jax.random.split(KEY, 760), states, row, col)
    joint = np.arange(760), row, col
    same = np.asarray(soccer.reward[joint]) == np.asarray(step.reward)[:, None]
    for places, reached in zip(states, step.state, strict=True):
        same &= np.asarray(places[soccer.successor[joint]] == reached[:, None])
    assert same.any(1).all()
    assert not same.all(0).any()  # either player may move first
    np.testing.assert_allclose(jax.vmap(env.observe)(states), soccer.observations, atol=1e-6)
    assert len(np.unique(soccer.observations, axis=0)) == 760


@pytest.mark.slow
def test_a_challenger_finds_the_exact_best_response_to_a_learned_policy():
    options = {"rows": 2, "cols": 3, "discount": 0.9}
    env, game = jm.make("large-soccer", **options), jm.make("soccer", **options)
    experiment = jm.Experiment(env, jm.MinimaxDQN(**SMALL), "random")
    run = jm.train(KEY, experiment, 100, points=1)
    policy = experiment.policy(run.policies)
    table = jax.vmap(policy)(State(*map(jnp.int32, positions(6))))
    against_random = jm.match(game, table, np.full(5, 0.2)).value.item()
    assert run.metrics["against_random"][-1] == pytest.approx(against_random, abs=0.08)
    worst = jm.best_response(game, table).value.item()
    assert worst < against_random - 0.2
    found = jm.challenge(env, policy, 1000, horizon=50)
    assert found["value"] == pytest.approx(worst, abs=0.08)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: jm.Experiment(env, jm.MinimaxQ()), r"such as PPO\(\)"),
        (lambda env: jm.Experiment(env, opponent=jm.QLearning()), "or an Agent, not QLearning"),
        (lambda env: jm.challenge(jm.make("pursuit"), "random"), "nobody to challenge"),
        (lambda env: jm.Experiment(env, player="column"), "did you mean 'col'"),
        (lambda env: jm.match(env, np.ones(5) / 5, "random"), "must be a function"),
        (lambda env: jm.rollout(env, {"row": "random"}), "no policy for col"),
        (lambda env: jm.make("soccer", rows=40, cols=50), "large-soccer has no such limit"),
        (lambda env: jm.preset("littman", "soccer", learner="minimax-dqn"), "has no settings for"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(jm.make("large-soccer"))


@pytest.mark.parametrize(("horizon", "loss"), [(2, 1), (1, 0)])
def test_a_challenge_goes_to_the_larger_total_and_one_cut_short_is_a_draw(horizon, loss):
    """The row player wins 2 and then loses 3, which at this discount is a gain."""
    game = corridor([2, -3], 0.5).replace(col_legal=[[True, False]] * 2)
    scores = jm.challenge(game, [1, 0], 1, learner=jm.QLearning(), episodes=4, horizon=horizon)
    assert (scores["value"] > 0, scores["win"], scores["loss"]) == (True, 0, loss)


def test_a_sampled_match_agrees_with_the_exact_one():
    options = {"rows": 2, "cols": 3, "discount": 0.8}
    env, game = jm.make("large-soccer", **options), jm.make("soccer", **options)
    row, col = np.float32([0.1, 0.1, 0.1, 0.6, 0.1]), np.float32([0.3, 0.1, 0.4, 0.1, 0.1])
    sampled = jm.match(env, lambda state: row, lambda state: col, episodes=20_000)
    exact = jm.match(game, lambda state: row, col)
    assert (bool(sampled.exact), bool(exact.exact)) == (False, True)
    for name in ("value", "win", "loss", "length"):
        assert getattr(sampled, name) == pytest.approx(getattr(exact, name).item(), rel=0.04)


def test_a_sweep_gives_both_networks_and_each_plays_only_its_side(tmp_path):
    env = jm.make("large-soccer", rows=2, cols=3, discount=0.9)
    experiment = jm.Experiment(env, jm.MinimaxDQN(**SMALL), episodes=2048)
    result = jm.sweep(experiment, 1, 1500, points=1, out=tmp_path, progress=False)
    row, col = (jm.load(tmp_path).policy(0, player=side) for side in ("row", "col"))
    states, game = State(*map(jnp.int32, positions(6))), jm.make("soccer", rows=2, cols=3)
    tables = jax.vmap(row)(states), jax.vmap(col)(states)
    assert jm.exploitability(game, tables[1], player="col") < 0.2
    assert result.final["return"].item() == pytest.approx(
        jm.match(game, *tables).value.item(), abs=0.06
    )
    with pytest.raises(ValueError, match="this policy is col's"):
        jm.match(env, col, row)


def test_a_networks_exploitability_is_a_metric(run):
    pitch = "large-soccer --set env.rows=2 --set env.cols=4"
    learner = "--learner minimax-dqn --set learner.hidden=8 --steps 4 --seeds 1"
    trained = run(f"train {pitch} {learner} --metric exploitability --out out --json")
    scored = json.loads(run("evaluate out --exact --json")[1])
    env, game = (
        jm.make("large-soccer", rows=2, cols=4),
        jm.make("soccer", rows=2, cols=4, discount=0.98),
    )
    policies = {side: jm.load("out").policy(0, player=side) for side in ("row", "col")}
    row, col = (jm.exploitability(game, x).item() for x in policies.values())
    assert json.loads(trained[1])["exploitability"] == pytest.approx(row, abs=1e-4)
    assert scored["exploitability"] == pytest.approx(row, abs=1e-4)
    assert scored["nash_conv"] == pytest.approx(row + col, abs=1e-4)
    assert jm.exploitability(env, policies["col"]) == pytest.approx(col, abs=1e-6)
    with pytest.raises(ValueError, match="the col player's policy"):
        jm.exploitability(env, policies["col"], player="row")

    answer = json.loads(run(f"solve {pitch} --out exact.npz --json")[1])
    np.testing.assert_allclose(answer["values"], jm.solve_game(game).values, atol=1e-6)
    np.testing.assert_array_equal(np.load("exact.npz")["row"], answer["row"])
    assert "112 states" in run(f"solve {pitch}")[1]
