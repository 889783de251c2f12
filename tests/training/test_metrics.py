import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.envs.teams import as_teams
from tests.training.toys import Reinforce, Tag

KEY = jax.random.key(0)
GAME = random_game(2, states=5, rows=3, cols=4, illegal=0.3, discount=0.8)
METRICS = {
    "visits": lambda run: run.tables.visits.sum(),
    "q_error": lambda run: abs(run.solution.q).max() - abs(run.opponent_tables.q).max(),
    "first_state": lambda run: run.policies["col"][0] * run.env.col_legal[0],
    "draw": lambda run: jax.random.uniform(run.key),
}


@pytest.mark.parametrize(("player", "other", "sign"), [("row", "col", 1), ("col", "row", -1)])
def test_the_curves_are_what_the_solvers_say_from_the_learners_side(player, other, sign):
    experiment = jm.Experiment(GAME, jm.MinimaxQ(), jm.QLearning(), metrics=METRICS, player=player)
    run = jm.train(KEY, experiment, 20_000, points=[0, 100])
    mine, theirs = (jm.exploitability(GAME, run.policies[x], player=x) for x in (player, other))
    solution = jm.solve_game(GAME)
    expected = {
        "exploitability": mine,
        "opponent_exploitability": theirs,
        "nash_conv": mine + theirs,
        "return": sign * jm.match(GAME, run.row, run.col).value,
        "value_error": abs(run.tables.values - sign * solution.values).mean(),
        "q_error": abs(solution.q).max() - abs(run.opponent_tables.q).max(),
        "first_state": run.col[0],
    }
    for name, figure in expected.items():
        np.testing.assert_allclose(run.metrics[name][-1], figure, atol=1e-4, err_msg=name)
    assert mine < 0.7 * theirs
    assert run.metrics["visits"].tolist() == [0, 100, 20_000]
    assert 0 < run.metrics["draw"][0] == run.metrics["draw"][-1]


def test_a_metric_may_play_episodes_of_its_own():
    def prey_reward(run):
        policies = {"hunters": "random", "prey": run.policies["prey"]}
        return jm.rollout(run.env, policies, 64).rewards["prey"].mean()

    experiment = jm.Experiment(Tag(), Reinforce(), metrics={"prey_reward": prey_reward}, episodes=1)
    curve = jm.train(KEY, experiment, 300, points=2).metrics["prey_reward"]
    np.testing.assert_allclose(curve, [1, 2], atol=0.2)


def test_a_key_seeds_episodes_as_its_number_does():
    def scores(seed):
        tables = jm.match(GAME, "random", "random", episodes=50, seed=seed)
        return tables.win, jm.evaluate(Tag(), "random", 16, seed)["return"]

    by_key = jax.jit(jax.vmap(scores))(jax.vmap(jax.random.key)(jnp.array([3, 4])))
    np.testing.assert_allclose(np.transpose(by_key)[0], scores(3), 1e-6)
    assert all(x[0] != x[1] for x in by_key)


def test_an_agent_without_q_values_says_so():
    with pytest.raises(ValueError, match="a Reinforce has no Q-values"):
        jm.Policy.of(Reinforce(), as_teams(Tag()), "prey", jnp.eye(2)).q_values([1.0, 0.0])


@jm.frozen
class ByName(jm.QLearning):
    def policy(self, tables, seat):
        return jnp.eye(2)[None, int(seat.player == "col")]


def test_a_seat_says_which_player_it_is():
    run = jm.train(KEY, jm.Experiment(jm.make("matching-pennies"), ByName()), 1, points=1)
    assert (run.row.tolist(), run.col.tolist()) == ([[1, 0]], [[0, 1]])


@pytest.mark.parametrize("scale", [1, 2.0**-100])
def test_tables_go_on_from_an_earlier_run(scale):
    experiment = jm.Experiment(GAME.replace(reward=GAME.reward * scale))
    first = jm.train(KEY, experiment, 500, points=2)
    second = jm.train(jax.random.key(1), experiment, 500, points=2, init=first)
    for name in ("value", "nash_conv"):
        assert second.metrics[name][0] == pytest.approx(first.metrics[name][-1].item(), 1e-3, 0)
    assert second.tables.visits.sum() == second.opponent_tables.visits.sum() == 1000
    stricter = GAME.replace(row_legal=np.eye(3, dtype=bool)[GAME.row_legal.argmax(1)])
    with pytest.raises(ValueError, match="illegal in this game"):
        jm.train(KEY, jm.Experiment(stricter), 500, init=first)


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ([len], "must be a dictionary"),
        ({"q": 1.0}, "names to functions"),
        ({"both": lambda run: run.policies}, "the metric both must return one array"),
    ],
)
def test_mistakes_are_named(metrics, message):
    with pytest.raises(ValueError, match=message):
        jm.train(KEY, jm.Experiment(GAME, metrics=metrics), 1)
