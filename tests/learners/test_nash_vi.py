import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.learners.tabular.player import Seat, Transition
from scripts.hard_games import with_forbidden_actions
from scripts.oracles import highs

KEY = jax.random.key(0)
LEARNER = jm.NashVI()


def small_game(seed=0, **options):
    """All of one shape, so that they share a compiled program."""
    return random_game(seed, 8, 3, 4, illegal=0.2, **options)


def trained(game, learner=LEARNER, steps=100_000, points=1, **options):
    return jm.train(KEY, jm.Experiment(game, learner), steps, points=points, **options)


@pytest.mark.parametrize(
    "options", [{}, {"ending": 0, "discount": 0.99}, {"ending": 0.5, "discount": 1}]
)
def test_it_solves_the_game_that_it_has_counted(options):
    game = small_game(**options)
    run = jax.device_get(trained(game, jm.NashVI(pessimism=0.0)))
    counts, reward, successor = run.tables.model
    legal = np.asarray(game.row_legal)[:, :, None] & np.asarray(game.col_legal)[:, None]
    assert counts[legal].sum() == 100_000
    np.testing.assert_array_equal(counts.sum(-1), run.tables.visits)
    later = np.where(successor < 0, 0, run.tables.values[successor])
    returns = reward + min(game.discount, 0.9999) * later
    q = (counts * returns).sum(-1) / counts.sum(-1).clip(1)
    for state, (rows, cols) in enumerate(zip(game.row_legal, game.col_legal, strict=True)):
        stage = q[state][np.asarray(rows)][:, np.asarray(cols)]
        assert run.tables.values[state] == pytest.approx(highs(stage), abs=1e-4)
    uniform = game.row_legal / game.row_legal.sum(1, keepdims=True)
    assert run.metrics["exploitability"][-1] < 0.06 * jm.exploitability(game, uniform)


def test_its_two_solutions_lie_standard_errors_either_side_of_the_estimate():
    game = small_game(discount=0.3)
    tables = jax.device_get(trained(game, jm.NashVI(1.0, 3.0, 1.5), steps=3000).tables)
    (counts, reward, successor), lower, upper = (
        tables.model,
        tables.values,
        tables.optimistic.values,
    )
    seen, ended, visits = counts > 0, successor < 0, tables.visits.clip(1)
    np.testing.assert_array_equal(seen.any(-1), game.row_legal[..., None] & game.col_legal[:, None])

    def estimate(values, errors):
        returns = reward + 0.3 * values[successor] * ~ended
        mean = (counts * returns).sum(-1) / visits
        variance = (counts * (returns - mean[..., None]) ** 2).sum(-1) / visits
        return mean + errors * np.sqrt(variance / visits)

    # Each is also drawn toward an extreme, by a share that falls with the visits.
    worst, best = sorted([upper.min(), lower.max()])
    most = np.where(seen, reward + 0.3 * best * ~ended, -np.inf).max((0, 1, 3))
    low, high = estimate(lower, -1.5), estimate(upper, 3.0)
    low += 0.6 / (0.6 + visits**2) * np.minimum(worst - low, 0)
    high += 0.2 / (0.2 + visits) * (most + 0.1 * abs(reward[seen]).min() - high)
    masks = np.array(game.row_legal), np.array(game.col_legal)
    for state, (rows, cols) in enumerate(zip(*masks, strict=True)):
        solved = [highs(q[state][rows][:, cols]) for q in (low, high)]
        assert [lower[state], upper[state]] == pytest.approx(solved, abs=1e-4)


def test_it_acts_mostly_by_the_optimistic_solution():
    seat, zero = Seat.pair(jm.MarkovGame.from_matrix(np.eye(3)))[0], jnp.int32(0)
    learner = jm.NashVI(exploration=0.3)
    tables = learner.init(KEY, seat)._replace(policy=jnp.eye(3)[:1])
    tables = tables._replace(optimistic=tables.optimistic._replace(policy=jnp.eye(3)[1:2]))
    found = learner.behaviour(tables, seat, zero, jm.Clock(zero, zero + 1))
    np.testing.assert_allclose(found, 0.1 + 0.7 * np.array([0.3, 0.7, 0]), atol=1e-6)


def test_the_scale_and_offset_of_rewards_do_not_matter():
    game = small_game(ending=0)
    sparse = game.replace(reward=jnp.where(game.prob < 0.03, game.reward, 0))
    for plain in (game, sparse):
        policy = trained(plain, steps=5000).row
        for power in (-100, 3, 120):
            scaled = plain.replace(reward=plain.reward * 2.0**power)
            np.testing.assert_array_equal(trained(scaled, steps=5000).row, policy)
    for offset in (-100, 100):
        run = trained(game.replace(reward=game.reward + offset))
        assert jm.exploitability(game, run.row) < 0.1


def test_an_untried_action_never_looks_safe():
    game = small_game(ending=1)
    tables = jax.device_get(trained(game.replace(reward=game.reward - 5), steps=60).tables)
    tried = tables.visits > 0
    for action in range(3):
        q, known = tables.q[:, action], tried[:, action]
        assert 0 < known.mean() < 1
        assert q[~known].max() < q[known].min()


def test_a_huge_penalty_colours_only_its_own_action():
    game = with_forbidden_actions(random_game(0, 8, 2, 3, illegal=0.2), 1e9)
    assert trained(game).metrics["nash_conv"][-1] < 0.1


def test_a_warm_start_keeps_its_counts_and_follows_a_changed_game():
    game = small_game()
    first = trained(game)
    assert trained(game, init=first).tables.model.counts.sum() == 200_000
    other = game.replace(reward=-game.reward)
    assert jm.exploitability(other, first.row) > 1
    assert trained(other, init=first).metrics["exploitability"][-1] < 0.1


@jm.frozen
class Diary:
    """Notes the steps that it has been told of, and the clock, each time that it plans."""

    plans: int = jm.static(default=4)

    def init(self, key, seat):
        return {"updates": jnp.int32(0), "notes": jnp.zeros((5, 2), jnp.int32)}

    def behaviour(self, tables, seat, state, clock):
        return seat.uniform(state)

    def update(self, tables, seat, transition, clock):
        return tables | {"updates": tables["updates"] + 1}

    def plan(self, tables, seat, clock):
        note = jnp.stack([tables["updates"], clock.step])
        return tables | {"notes": jnp.concatenate([tables["notes"][1:], note[None]])}

    def policy(self, tables, seat):
        return seat.legal / seat.legal.sum(1, keepdims=True)

    def values(self, tables):
        return jnp.zeros(1)


def test_plans_fall_on_the_same_steps_however_a_run_is_cut():
    experiment = jm.Experiment(jm.make("matching-pennies"), Diary(), Diary(plans=2))
    for points in ([0, 1, 2], [3, 5, 7]):
        run = jm.train(KEY, experiment, 10, points=points)
        assert run.tables["notes"].T.tolist() == [[0, 3, 6, 9, 10]] * 2
        assert run.opponent_tables["notes"].T.tolist() == [[0, 0, 0, 5, 10]] * 2


def test_it_learns_on_the_columns_against_a_network():
    game = jm.MarkovGame.from_matrix([[4, 1], [1, 2]])
    network = jm.MinimaxDQN(hidden=(4,), parallel=8, batch_size=8, replay_size=64)
    run = jm.train(KEY, jm.Experiment(game, LEARNER, network, player="col"), 50, points=1)
    assert run.tables.visits.sum() == 400
    chex.assert_trees_all_close(run.col, jnp.array([[0.25, 0.75]]), atol=1e-3)


def test_bad_settings_are_named():
    @jm.frozen
    class Traced(Diary):
        plans: int = 4

    game = jm.make("matching-pennies")
    for build, message in [
        (lambda: jm.NashVI(optimism=-1), "optimism"),
        (lambda: jm.NashVI(plans=0), "plans must be a whole number"),
        (lambda: jm.Experiment(game, Diary(plans=0)), "plans must be a whole number"),
        (lambda: jm.Experiment(game, opponent=Traced()), "Traced.plans must be static"),
    ]:
        with pytest.raises(ValueError, match=message):
            build()


@pytest.mark.parametrize(("discount", "scored"), [(1, [0, 1]), (0.9, [0.001, 0.999])])
def test_a_trace_of_an_action_is_dropped_only_where_an_opponent_can_wait_for_it(discount, scored):
    game = jm.MarkovGame.from_matrix([[0, 0], [0, 0]], repeated=True, discount=discount)
    learner, seat, zero = jm.NashVI(), Seat.pair(game)[0], jnp.int32(0)
    waited = Transition(zero, zero, zero, jnp.float32(0), game.discount, zero)
    tables = learner.update(
        learner.init(jax.random.key(0), seat), seat, waited, jm.Clock(zero, zero)
    )
    tables = tables._replace(policy=jnp.array([[0.001, 0.999]]))
    np.testing.assert_allclose(learner.policy(tables, seat), [scored])
