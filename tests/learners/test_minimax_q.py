from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.kernels import write
from jaxmarl_minimax.learners.tabular.player import Seat
from scripts.families import relative_gap
from scripts.oracles import highs

RECORDED = 1500
LOPSIDED = [[4, 1], [1, 2]]
THREE_BY_FOUR = [[3, -1, -3, 2], [-3, 3, -1, 4], [-4, -3, 3, 5]]


@frozen
class Recorded:
    """A learner that also logs each transition, and the value and strategies that it leads to."""

    learner: Any

    def init(self, key, seat):
        actions = seat.legal.shape[1] + seat.other_legal.shape[1]
        return self.learner.init(key, seat), jnp.zeros((RECORDED, 7 + actions))

    def behaviour(self, tables, *situation):
        return self.learner.behaviour(tables[0], *situation)

    def update(self, tables, seat, transition, clock):
        learned, state = self.learner.update(tables[0], seat, transition, clock), transition.state
        solution = learned.values[state], learned.policy[state], learned.reply[state]
        line = jnp.hstack([*transition, *solution])
        return learned, write(tables[1], line, clock.step)

    def policy(self, tables, seat):
        return tables[0].policy

    def values(self, tables):
        return tables[0].values


def recording(game, learner, opponent="self", restart=0.0):
    experiment = jm.Experiment(game, Recorded(learner), opponent, restart)
    return jax.device_get(jm.train(jax.random.key(0), experiment, RECORDED, points=1))


@pytest.mark.parametrize(("actions", "illegal"), [((4, 5), 0), ((4, 5), 0.25), ((8, 7), 0.25)])
def test_every_update_matches_numpy_and_highs(actions, illegal):
    game = random_game(0, 6, *actions, illegal=illegal)
    run = recording(game, jm.MinimaxQ(jm.Geometric(1.0, 0.01), 0.2, initial_value=1.0))
    masks = np.array(game.row_legal), np.array(game.col_legal)
    for (tables, log), (own, other) in ((run.tables, masks), (run.opponent_tables, masks[::-1])):
        q, values = np.ones(tables.q.shape), np.ones(6)
        for step, line in enumerate(log):
            (s, a, b), reward, discount, following = line[:3].astype(int), *line[3:5], int(line[5])
            assert own[s, a]
            target = reward + discount * values[following]
            q[s, a, b] += 0.01 ** (step / RECORDED) * (target - q[s, a, b])
            # The value lies between what the two strategies guarantee.
            policy, reply = np.split(line[7:], [own.shape[1]])
            assert min(line[7:]) >= 0
            assert [policy[own[s]].sum(), reply[other[s]].sum()] == pytest.approx([1, 1], abs=1e-5)
            values[s] = line[6]
            bounds = (policy @ q[s])[other[s]].min(), (q[s] @ reply)[own[s]].max()
            assert bounds == pytest.approx((values[s], values[s]), abs=1e-5)
            if step % 25 == 0:
                assert highs(q[s][own[s]][:, other[s]]) == pytest.approx(values[s], abs=1e-5)
        np.testing.assert_allclose(tables.q, q, atol=1e-5)


def test_transitions_follow_the_game_and_both_sides_see_them():
    game = jm.make("soccer", rows=2, cols=3)
    run = recording(game, jm.MinimaxQ())
    log, seen_by_col = run.tables[1], run.opponent_tables[1]
    (s, a, b, following), ended = log[:, [0, 1, 2, 5]].T.astype(int), log[:, 4] == 0
    assert ended.sum() > 20
    np.testing.assert_array_equal(ended, log[:, 3] != 0)
    assert (np.asarray(game.successor)[s, a, b] == following[:, None]).any(1)[~ended].all()
    np.testing.assert_array_equal(s[1:][~ended[:-1]], following[:-1][~ended[:-1]])
    assert set(s[1:][ended[:-1]]) == set(np.flatnonzero(game.initial))
    np.testing.assert_array_equal(seen_by_col[:, :4], np.c_[s, b, a, -log[:, 3]])


@pytest.mark.parametrize("preset", ["default", "littman"])
def test_learned_tables_keep_the_solvers_guarantee(soccer, preset):
    for steps in (3000, 100_000, 1_000_000):
        tables = jm.train(jax.random.key(1), jm.preset(preset, soccer), steps, points=1).tables
        assert relative_gap(tables.q, tables.policy, tables.reply).max() <= 1e-5
        assert tables.visits.sum() == steps


def test_tracked_games_keep_the_guarantee_through_forced_moves_and_ties():
    game = random_game(0, 200, 7, 7, illegal=0.6)
    experiment = jm.Experiment(game, jm.MinimaxQ(initial_value=1.0), "random")
    for steps in (500, 20_000):
        tables = jax.device_get(jm.train(jax.random.key(0), experiment, steps, points=1).tables)
        legal = np.array(game.row_legal), np.array(game.col_legal)
        for q, policy, reply, rows, cols in zip(tables.q, *tables[3:5], *legal, strict=True):
            assert relative_gap(q[rows][:, cols], policy[rows], reply[cols]) <= 1e-5


@pytest.mark.parametrize("payoff", [LOPSIDED, THREE_BY_FOUR])
@pytest.mark.parametrize("repeated", [False, True])
def test_value_and_policies_converge_on_matrix_games(payoff, repeated):
    game = jm.MarkovGame.from_matrix(payoff, repeated=repeated)
    run, exact = jm.train(jax.random.key(0), jm.Experiment(game), 1_000_000), jm.solve_game(game)
    assert run.tables.values[0] == pytest.approx(highs(payoff) * (10 if repeated else 1), rel=0.01)
    np.testing.assert_allclose(run.row, exact.row, atol=0.005)
    np.testing.assert_allclose(run.col, exact.col, atol=0.005)


def test_steps_below_float32s_spacing_still_add_up():
    """Plain rounding would leave this value at 1000."""
    game = jm.MarkovGame.from_matrix([[1001]])
    learner = jm.MinimaxQ(step_size=1e-5, initial_value=1000.0)
    run = jm.train(jax.random.key(0), jm.Experiment(game, learner, "random"), 100_000)
    assert run.tables.values[0] == pytest.approx(1001 - np.exp(-1), abs=0.005)


def test_huge_rewards_do_not_overflow():
    experiment = jm.Experiment(jm.MarkovGame.from_matrix([[1e33]]), jm.MinimaxQ(0.5), "random")
    assert jm.train(jax.random.key(0), experiment, 100).tables.values[0] == pytest.approx(1e33)


def test_the_defaults_learn_soccer(soccer):
    result = jm.sweep(jm.Experiment(soccer), seeds=8, steps=1_000_000, progress=False)
    assert result.final.exploitability.mean() <= 0.03


def test_it_samples_its_policy_and_a_fixed_opponent_plays_its_own():
    learner = jm.MinimaxQ(exploration=0.2)
    experiment = jm.Experiment(jm.MarkovGame.from_matrix(LOPSIDED), learner, [0.9, 0.1])
    plays = jm.train(jax.random.key(0), experiment, 100_000).tables.visits[0] / 100_000
    np.testing.assert_allclose(plays, np.outer([0.3, 0.7], [0.9, 0.1]), atol=0.005)


def test_restarts_free_it_from_an_absorbing_state():
    transition = np.zeros((2, 2, 2, 2))
    transition[..., 1] = 1
    game = jm.MarkovGame.from_dense([LOPSIDED, np.ones((2, 2))], transition, discount=0.5)
    run = jm.train(jax.random.key(0), jm.Experiment(game), 200_000)
    np.testing.assert_allclose(run.tables.values, [2.75, 2], atol=0.05)


def test_the_classic_preset_starts_as_published_and_mixes_evenly():
    experiment = jm.preset("classic", "matching-pennies")
    assert experiment.env.discount == np.float32(0.99)
    assert not experiment.env.terminal.any()
    runs = jax.vmap(lambda key: jm.train(key, experiment, 100))(
        jax.random.split(jax.random.key(0), 512)
    )
    assert not runs.metrics["value"][:, 0].any()
    assert abs(runs.row - 0.5).mean() < 0.02
    first = jax.vmap(experiment.learner.init, (0, None))(
        jax.random.split(jax.random.key(0), 2000), Seat.pair(experiment.env)[0]
    )
    np.testing.assert_allclose(
        np.quantile(first.q, [0, 0.25, 0.5, 1]), [0, 0.25, 0.5, 1], atol=0.02
    )


@pytest.mark.usefixtures("x64")
def test_it_learns_in_float64():
    run = jm.train(jax.random.key(0), jm.Experiment(jm.MarkovGame.from_matrix(THREE_BY_FOUR)), 5000)
    assert run.tables.values.dtype == np.float64
    assert run.tables.values[0].item() == pytest.approx(highs(THREE_BY_FOUR), abs=1e-10)


def exploitability(game, steps, seeds=4):
    result = jm.sweep(jm.Experiment(game), seeds, steps, points=2, progress=False)
    return result.metrics.exploitability.values.mean(0)


@pytest.mark.parametrize(
    ("game", "steps"),
    [
        (lambda: jm.make("oshi-zumo"), 200_000),
        (lambda: jm.make("soccer", rows=3, cols=4, discount=0.99), 500_000),
    ],
    ids=["rare states at discount 1", "a long horizon"],
)
def test_the_defaults_learn_games_unlike_soccer(game, steps):
    uniform, learnt = exploitability(game(), steps)
    assert learnt < 0.1 * uniform


def test_the_defaults_learn_whatever_offset_the_rewards_share():
    game = random_game(0, 10, 3, 3, ending=0, discount=0.98)
    for offset in (0, 100, -100):
        uniform, learnt = exploitability(game.replace(reward=game.reward + offset), 200_000)
        assert learnt < 0.1 * uniform


def test_an_untried_action_does_not_look_safe():
    payoff = np.random.default_rng(0).uniform(-11, -10, (6, 5))
    experiment = jm.Experiment(jm.MarkovGame.from_matrix(payoff), jm.MinimaxQ(), "random")
    runs = jax.vmap(lambda seed: jm.train(jax.random.key(seed), experiment, 4, points=1))(
        np.arange(50)
    )
    assert (abs(runs.tables.q + 10.5) < 1).all()
    assert not runs.row[runs.tables.visits.sum(-1) == 0].any()
    np.testing.assert_allclose(runs.row.sum(-1), 1, atol=1e-6)


def test_the_default_step_size_copies_sure_outcomes_and_averages_noisy_ones():
    reward = np.array([[3, 3], [1, 0]], float).reshape(1, 2, 1, 2)
    ends = np.ones(reward.shape, bool)
    game = jm.MarkovGame(reward, np.zeros(reward.shape, int), ends * [0.25, 0.75], ends)
    tables = jm.train(jax.random.key(0), jm.Experiment(game), 50_000, points=1).tables
    assert tables.q[0, 0, 0] == 3
    assert tables.q[0, 1, 0] == pytest.approx(0.25, abs=0.02)


def test_the_defaults_are_scored_by_an_average_of_recent_policies():
    """The policy after a state's nth visit weighs as n (n + 1) ... (n + 8)."""
    tables, log = recording(random_game(0, 6, 4, 5), jm.MinimaxQ(), "random").tables
    for state, average in enumerate(tables.average_policy):
        policies = log[log[:, 0] == state, 7:11]
        weights = [np.prod(np.arange(n, n + 9.0)) for n in range(1, len(policies) + 1)]
        np.testing.assert_allclose(average, np.average(policies, 0, weights), atol=1e-5)
    assert abs(tables.average_policy - tables.policy).max() > 0.01


def test_the_sampled_tally_finds_what_a_typical_state_is_worth():
    """A step pays 3 and ends the game one time in five: 3 / (1 - 0.8 * 0.9) in all."""
    ends = np.array([True, False]).reshape(1, 1, 1, 2)
    prob = np.where(ends, 0.2, 0.8)
    game = jm.MarkovGame(3 + 0 * prob, np.zeros(ends.shape, int), prob, ends, discount=0.9)
    tally = jm.train(jax.random.key(0), jm.Experiment(game), 200_000, points=1).tables.tally
    assert tally.steps < 50_000
    assert tally.typical_value(game.discount) == pytest.approx(3 / 0.28, rel=0.03)


def test_directed_exploration_opens_a_combination_lock():
    """Uniform play would need about 2 ** 30 games to reach the prize."""
    code = np.random.default_rng(0).integers(2, size=30)

    def outcomes(state, a, b):
        right, last = a == code[state], state + 1 == len(code)
        return [(1, float(right and last), state + 1 if right and not last else None)]

    game = jm.MarkovGame.from_rules(0, outcomes, [0, 1], [0], discount=1)
    learner = jm.MinimaxQ(exploration=jm.Directed(1, 1))
    assert jm.train(jax.random.key(0), jm.Experiment(game, learner), 100_000).tables.values[0] == 1


@pytest.mark.parametrize("build", [jm.QLearning, jm.NashVI, jm.MinimaxDQN])
def test_other_learners_refuse_directed_exploration(build):
    with pytest.raises(ValueError, match="exploration cannot be Directed"):
        build(exploration=jm.Directed(0.5, 0.2))


def test_the_defaults_go_on_from_the_tables_of_other_settings():
    game = jm.MarkovGame.from_matrix(LOPSIDED, repeated=True, discount=0.5)
    textbook = jm.Experiment(game, jm.MinimaxQ(0.5, 0.5, initial_value=0.0))
    first = jm.train(jax.random.key(0), textbook, 2000, points=1)
    second = jm.train(jax.random.key(1), jm.Experiment(game), 1, points=1, init=first)
    assert second.tables.values[0] == pytest.approx(3.5, abs=1e-4)
    np.testing.assert_allclose(second.row, [[0.25, 0.75]], atol=1e-4)
