"""One update of each deep Q-learner, against its equation in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.optimize import linprog

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.envs.teams import as_teams
from scripts.oracles import highs
from tests.learners.table import Table

KEY = jax.random.key(0)
CASES, STATES = 24, 6
STEP_SIZE, TARGET_RATE, SCALE, DISCOUNT = 0.1, 0.25, 0.5, 0.8
# The replay holds one transition, so the batch is two copies of it.
SETTINGS = {"parallel": 1, "batch_size": 2, "replay_size": 2}
SETTINGS |= {"optimiser": optax.sgd(STEP_SIZE), "target_rate": TARGET_RATE, "reward_scale": SCALE}


@pytest.fixture(scope="module")
def game():
    return random_game(1, STATES, 3, 4, illegal=0.2, discount=DISCOUNT).replace(
        observations=np.eye(STATES)
    )


def updated(learner, team, online, target, steps):
    """The two networks after each case's `steps`, which lead with `[case, step]`."""

    def learn(steps):
        state = learner.init(KEY, team, jax.tree.map(lambda x: x[:1], steps.view))

        def update(state, step):
            number, rollout = step[0], jax.tree.map(lambda x: x[None, None], step[1])
            return learner.update(state, team, KEY, rollout, jm.Clock(number, jnp.int32(9))), None

        state = state._replace(params=jnp.float32(online), target=jnp.float32(target))
        state = jax.lax.scan(update, state, (jnp.arange(len(steps.action)), steps))[0]
        return state.params, state.target

    return jax.device_get(jax.jit(jax.vmap(learn))(steps))


def assert_one_step(found, online, target, entry, wanted_q, huber):
    """Only that entry moves, down the loss's slope, and the target network follows."""
    error = online[entry] - SCALE * wanted_q
    online = online.copy()
    online[entry] -= STEP_SIZE * (error.clip(-1, 1) if huber else 2 * error)
    np.testing.assert_allclose(found, [online, target + TARGET_RATE * (online - target)], atol=2e-5)
    return abs(error)


@pytest.mark.parametrize(
    ("double", "huber", "n_step"), [(True, False, 1), (False, True, 1), (True, True, 3)]
)
def test_shared_dqn_steps_toward_its_n_step_target(double, huber, n_step):
    rng, shape = np.random.default_rng(0), (CASES, n_step)
    online, target = rng.normal(size=(2, STATES, 3))
    legal = np.arange(3) != np.arange(STATES)[:, None] % 4
    states, reward = rng.integers(STATES, size=(CASES, n_step + 1)), rng.normal(size=shape)
    action, ending = rng.integers(3, size=shape), rng.choice([*"   tx"], shape)
    view, next_view = (
        jm.View(np.eye(STATES)[x], legal[x]) for x in (states[:, :-1], states[:, 1:])
    )
    steps = jm.Rollout(view, action, None, reward, ending == "x", ending != " ", next_view, {})
    learner = jm.SharedDQN(
        Table(3), double=double, huber=huber, n_step=n_step, discount=DISCOUNT, **SETTINGS
    )
    found = updated(learner, jm.Team("agents", 1, 3, discount=0.1), online, target, steps)

    target = online + (1 - TARGET_RATE) ** (n_step - 1) * (target - online)
    errors = []
    for case, networks in enumerate(zip(*found, strict=True)):
        last = min([*np.flatnonzero(ending[case] != " "), n_step - 1])
        following = states[case, last + 1]
        best = np.where(legal, online if double else target, -np.inf)[following].argmax()
        later = 0 if ending[case, last] == "x" else target[following, best] / SCALE
        wanted = np.polyval([later, *reward[case, last::-1]], DISCOUNT)
        entry = states[case, 0], action[case, 0]
        errors.append(assert_one_step(networks, online, target, entry, wanted, huber))
    assert min(errors) < 1 < max(errors)  # both pieces of Huber's loss


@pytest.mark.parametrize(("side", "double"), [("row", False), ("col", True)])
def test_minimax_dqn_steps_toward_the_value_of_the_next_matrix_game(game, side, double):
    rng, team = np.random.default_rng(0), as_teams(game).teams[side]
    own, other = [np.array(game.row_legal), np.array(game.col_legal)][:: 1 if side == "row" else -1]
    shape = STATES, own.shape[1], other.shape[1]
    online, target = rng.normal(size=(2, *shape))
    state, action, reply, following = (rng.integers(n, size=CASES) for n in (*shape, STATES))
    reward, ended = rng.normal(size=CASES), rng.random(CASES) < 0.25
    view, next_view = (jax.jit(team.view_of)(x) for x in (state, following))
    steps = jm.Rollout(view, action, None, reward, ended, ended, next_view, {"": reply[:, None]})
    learner = jm.MinimaxDQN(Table(12), double=double, **SETTINGS)
    flat = (x.reshape(STATES, -1) for x in (online, target))
    found = updated(learner, team, *flat, jax.tree.map(lambda x: np.asarray(x)[:, None], steps))

    def value(state):
        chosen, valued = (x[state][own[state]][:, other[state]] for x in (online, target))
        return equilibrium(chosen) @ valued @ equilibrium(-chosen.T) if double else highs(valued)

    later = np.array([value(state) for state in range(STATES)]) / SCALE
    wanted = reward + DISCOUNT * later[following] * ~ended
    for case, entry in enumerate(zip(state, action, reply, strict=True)):
        networks = [x[case].reshape(shape) for x in found]
        assert_one_step(networks, online, target, entry, wanted[case], huber=False)


def equilibrium(payoff):
    """The row player's strategy, by the linear program for a game with positive payoffs."""
    rows, cols = payoff.shape
    weights = linprog(np.ones(rows), -(payoff - payoff.min() + 1).T, -np.ones(cols)).x
    return weights / weights.sum()


def test_minimax_dqn_explores_around_its_maxmin_strategy_and_smooths_its_policy(game):
    team, draws = as_teams(game).teams["row"], 20_000
    learner = jm.MinimaxDQN(Table(12), exploration=0.3, smoothing=1.5, **SETTINGS)
    params = np.random.default_rng(0).normal(size=(STATES, 3, 4))

    @jax.jit
    def play(params):
        view = team.view_of(jnp.arange(STATES))
        state = learner.init(KEY, team, view)._replace(params=params)
        many = team.view_of(jnp.arange(STATES).repeat(draws))
        actions, _ = learner.act(state, team, KEY, many, jm.Clock(jnp.int32(0), jnp.int32(1)))
        return actions, learner.policy(params, team, view), learner.values(params, team, view)

    actions, policy, values = jax.device_get(play(params.reshape(STATES, -1)))
    masks = np.array(game.row_legal), np.array(game.col_legal)
    smoothed = 0
    for state, (rows, cols) in enumerate(zip(*masks, strict=True)):
        payoff = params[state][rows][:, cols]
        shares = np.bincount(actions.reshape(STATES, -1)[state], minlength=3) / draws
        np.testing.assert_allclose(
            shares[rows], 0.7 * equilibrium(payoff) + 0.3 / rows.sum(), 0, 0.012
        )
        favoured = [equilibrium(payoff + 1.5 * row[rows, None]) for row in np.eye(3)]
        np.testing.assert_allclose(policy[state, rows], np.mean(favoured, 0), atol=1e-4)
        assert values[state] == pytest.approx(highs(payoff) / SCALE, abs=1e-4)
        smoothed += np.ptp(favoured, axis=0).max() > 0.1
    assert smoothed  # a bonus changes a strategy only if it changes which actions are played


def test_in_self_play_each_side_stores_the_same_moves_as_its_own():
    payoff = np.arange(1.0, 7).reshape(2, 3)
    game = jm.MarkovGame.from_matrix(payoff, repeated=True, discount=DISCOUNT)
    learner = jm.MinimaxDQN(hidden=2, exploration=1.0, parallel=32, batch_size=2, replay_size=64)
    job = jm.Experiment(game, learner).job
    play = jax.jit(lambda x: job.advance(x, job.init(x, KEY), jm.Clock(0, 2), jnp.int32(2)))
    states = jax.device_get(play(job.prepare()).training.states)
    row, col = (states[side].replay.rows for side in ("row", "col"))
    a, b = np.divmod(row.action, 3)
    assert set(row.action.ravel()) == set(range(6))
    np.testing.assert_array_equal(col.action, 2 * b + a)
    np.testing.assert_array_equal([row.reward, -col.reward], [payoff[a, b]] * 2)
    np.testing.assert_allclose([row.discount, col.discount], DISCOUNT)


def test_the_default_optimiser_is_adam_on_a_clipped_gradient_and_a_schedule():
    learner = jm.SharedDQN(learning_rate=jm.Linear(0.1, 0.0), max_gradient_norm=5.0)
    params, mean, square = np.zeros((3, 2), np.float32)
    found, optimiser = params, learner.init_optimiser(params)
    descend = jax.jit(learner.descend)
    for step, gradient in enumerate(np.float32([[30, 40], [1, -2], [-6, 8]]), 1):
        found, optimiser = descend(found, gradient, optimiser, jm.Clock(step, 4))
        gradient = gradient * min(1, 5 / np.linalg.norm(gradient))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        direction = mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.999**step))
        params = params - 0.1 * (1 - step / 4) * direction
        np.testing.assert_allclose(found, params, atol=1e-5)
