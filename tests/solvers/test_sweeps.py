"""Games given by functions, and large tables: the answers of sweeps in place."""

import os
import signal
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.goofspiel import Goofspiel
from jaxmarl_minimax.solvers.gauss_seidel import driver, sweepers
from scripts.oracles import action_values, shapley_step, worst_case

PITCH = {"rows": 2, "cols": 4}


@jm.frozen
class Siege:
    """Both sides spend on a wall, which the larger bid moves, unless it slips. Bids are limited."""

    discount: float = 0.9
    scale: float = 1.0
    offset: float = 0.0
    ending: float = 0.1
    state_count = 21

    def number(self, state):
        return state["wall"] * 3 + state["purse"]

    def state_at(self, number):
        return {"wall": number // 3, "purse": number % 3}

    def start_probability(self, state):
        return (state["wall"] == 3) * (state["purse"] + 1) / 6

    def legal(self, state):
        return jnp.arange(3) <= state["purse"], jnp.arange(4) != state["wall"] % 4

    def outcomes(self, state, row, col):
        reward = self.offset + self.scale * jnp.sin(1.0 + state["wall"] + 5 * row * col - col)
        reward = jnp.where(row <= state["purse"], reward, jnp.nan)
        wall = jnp.clip(state["wall"] + jnp.sign(2 * row - col), 0, 6)
        moved = {"wall": wall, "purse": jnp.minimum(state["purse"] - row + 1, 2)}
        return [
            (0.8 - self.ending, jm.Step(moved, reward, False, False)),
            (0.2, jm.Step(state, reward, False, False)),
            (self.ending, jm.Step(state, 2 * reward, True, False)),
        ]

    def reset(self, key):
        return self.state_at(9 + jax.random.choice(key, 3, p=jnp.arange(1, 4) / 6))

    def observe(self, state):
        return jnp.stack([state["wall"], state["purse"]]) / 6

    def step(self, key, state, row, col):
        probs, steps = zip(*self.outcomes(state, row, col), strict=True)
        drawn = jax.random.choice(key, 3, p=jnp.array(probs))
        return jax.tree.map(lambda *x: jnp.array(x)[drawn], *steps)


@jax.jit
def _moves(env):
    def one(number, row, col):
        listed = env.outcomes(env.state_at(number), row, col)
        moves = [(x.reward, env.number(x.state), p, x.terminated) for p, x in listed]
        return [jnp.array(x) for x in zip(*moves, strict=True)]

    states = jax.vmap(env.state_at)(jnp.arange(21))
    moves = jax.vmap(one)(*jnp.indices((21, 3, 4)).reshape(3, -1))
    legal, initial = jax.vmap(env.legal)(states), jax.vmap(env.start_probability)(states)
    return *(x.reshape(21, 3, 4, 3) for x in moves), *legal, initial


def tables_of(env):
    return jm.MarkovGame(*_moves(env), discount=env.discount)


@pytest.fixture
def in_blocks(monkeypatch):
    """Small games are swept as large ones are: in uneven blocks, and by sweeps alone."""
    monkeypatch.setattr(sweepers, "_LEAST_OUTCOMES", 64)
    monkeypatch.setattr(sweepers, "_FEWEST_BLOCKS", 4)
    monkeypatch.setattr(driver, "_MOST_LISTED_OUTCOMES", 0)


@pytest.mark.usefixtures("in_blocks")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"discount": 0.0},
        {"discount": 0.999, "ending": 0.0},
        {"scale": 1e-12},
        {"scale": 1e9},
        {"offset": 1000.0, "ending": 0.0},
        {"scale": 0.0},
    ],
)
def test_a_users_game_is_solved_and_proven(settings):
    env = Siege(**settings)
    game, solution = tables_of(env), jm.solve_game(env)
    unit = env.scale or 1
    slack = 1e-6 * max(abs(solution.values).max(), unit)
    assert solution.converged
    assert 0 <= solution.gap <= 100 * slack
    scaled = game.replace(reward=game.reward / unit)
    backup = shapley_step(scaled, solution.values / unit) * unit
    np.testing.assert_allclose(solution.values, backup, atol=slack)
    np.testing.assert_allclose(solution.values, jm.solve_game(game).values, atol=slack)
    initial = np.float64(game.initial) / np.float64(game.initial).sum()
    lower, upper = (
        initial @ worst_case(scaled, getattr(solution, side), side, 1 - float(game.discount)) * unit
        for side in ("row", "col")
    )
    assert solution.lower - slack / 10 <= lower <= upper <= solution.upper + slack / 10
    assert not solution.row[~game.row_legal].any()
    assert not solution.col[~game.col_legal].any()


@pytest.mark.usefixtures("in_blocks")
@pytest.mark.parametrize("player", ["row", "col"])
def test_a_policy_in_any_form_has_the_tables_best_response(player):
    env = Siege()
    game, side = tables_of(env), player == "col"

    def function(state):
        legal = env.legal(state)[side]
        return jax.nn.softmax(jnp.arange(len(legal)) * (state["wall"] - 3.0) / 4, where=legal)

    table = jax.vmap(lambda number: function(env.state_at(number)))(jnp.arange(21))
    truth = jm.best_response(game, table, player=player)

    def in_python(state):
        return np.asarray(table)[int(env.number(state))].tolist()

    for policy in (function, table, in_python):
        found = jm.best_response(env, policy, player=player)
        np.testing.assert_allclose(found.values, truth.values, atol=1e-6)
        np.testing.assert_array_equal(found.policy, truth.policy)
    batch = jnp.stack([table, getattr(jm.solve_game(game), player)])
    expected = jm.exploitability(game, batch, player=player)
    np.testing.assert_allclose(jm.exploitability(env, batch, player=player), expected, atol=1e-6)


def test_discount_one_is_left_to_the_tables_unless_the_game_is_too_large(monkeypatch):
    env = Siege(discount=1.0)
    np.testing.assert_allclose(
        jm.solve_game(env).values, jm.solve_game(tables_of(env)).values, 1e-6
    )
    monkeypatch.setattr(driver, "_MOST_LISTED_OUTCOMES", 0)
    with pytest.raises(ValueError, match="lower the discount"):
        jm.solve_game(env)


def test_functions_are_solved_under_jit_and_vmap():
    discounts = jnp.array([0.5, 0.95, 1.0])
    found = jax.jit(jax.vmap(lambda x: jm.solve_game(Siege(discount=x))))(discounts)
    assert found.converged.tolist() == [True, True, False]
    for values, discount in zip(found.values[:2], (0.5, 0.95), strict=True):
        np.testing.assert_allclose(
            values, jm.solve_game(tables_of(Siege(discount))).values, atol=1e-6
        )


@pytest.mark.usefixtures("in_blocks")
def test_giving_up_leaves_no_answer():
    found = jm.solve_game(Siege(), max_iterations=3)
    assert not found.converged
    assert found.iterations == 3
    assert all(np.isnan(x).all() for x in (found.values, found.row, found.lower, found.upper))


@pytest.mark.usefixtures("in_blocks")
def test_the_answer_does_not_depend_on_the_number_of_cores(monkeypatch):
    found = []
    for cores in (1, 3):
        monkeypatch.setattr(sweepers, "usable_cores", lambda cores=cores: cores)
        found.append(jm.solve_game(Siege()))
    jax.tree.map(np.testing.assert_array_equal, *found)


@pytest.mark.usefixtures("in_blocks")
def test_an_interrupt_stops_every_thread(monkeypatch, request):
    inherited = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    monkeypatch.setattr(sweepers.OnThreads, "_show", lambda *_: os.kill(os.getpid(), signal.SIGINT))
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        jm.solve_game(Siege())
    assert threading.active_count() == threads


@pytest.mark.usefixtures("in_blocks")
def test_large_soccer_is_the_tables_game():
    env, game = jm.make("large-soccer", **PITCH), jm.make("soccer", **PITCH, discount=0.98)
    np.testing.assert_allclose(jm.solve_game(env).values, jm.solve_game(game).values, atol=1e-6)
    expected = jm.exploitability(game, np.full(5, 0.2)).item()
    assert jm.exploitability(env, "random") == pytest.approx(expected, abs=1e-6)


@pytest.mark.usefixtures("in_blocks")
def test_goofspiel_has_rhoads_and_bartholdis_first_moves():
    published = [
        [0.0470, 0.8327, 0.1203, 0, 0],
        [0.1855, 0, 0.7375, 0.0770, 0],
        [0.1182, 0.1188, 0, 0.7630, 0],
        [0.1226, 0.0735, 0.1915, 0.2043, 0.4081],
        [0.1123, 0.0241, 0, 0, 0.8636],
    ]
    functions, tables = jm.solve_game(Goofspiel(5)), jm.solve_game(jm.make("goofspiel", cards=5))
    for solution in (functions, tables):
        assert solution.iterations == 1
        assert solution.lower <= 0 <= solution.upper < 1e-6
        np.testing.assert_allclose(solution.row[:5], published, atol=1e-4)
    np.testing.assert_allclose(np.sort(functions.values), np.sort(tables.values), atol=1e-6)


@pytest.mark.usefixtures("in_blocks")
@pytest.mark.parametrize("cycles", [True, False])
def test_tables_are_swept_in_whatever_order_their_states_come(monkeypatch, cycles):
    game = jm.make("random", states=45, illegal=0.3, discount=0.95)
    if cycles:
        nearby = np.arange(45)[:, None, None, None] + game.successor % 7 - 3
        game = game.replace(successor=nearby % 45)
    else:
        depth = np.random.default_rng(0).permutation(45)
        back = depth[np.asarray(game.successor)] <= depth[:, None, None, None]
        game = game.replace(terminal=game.terminal | back, discount=1)
    policy = game.col_legal / game.col_legal.sum(1, keepdims=True)
    reply = jm.best_response(game, policy, player="col")
    monkeypatch.setattr(driver, "_OUTCOMES_TO_SWEEP", 0)
    monkeypatch.setattr("jaxmarl_minimax.solvers.equilibrium._solve_tables", None)
    solution, legal = jm.solve_game(game), game.row_legal[:, :, None] & game.col_legal[:, None]
    assert (solution.iterations > 1) == cycles
    assert solution.gap < 1e-5
    np.testing.assert_allclose(solution.values, shapley_step(game, solution.values), atol=1e-6)
    np.testing.assert_allclose(solution.q, legal * action_values(game, solution.values), atol=1e-6)
    achieved = np.einsum("sa,sab,sb->s", solution.row, solution.q, solution.col)
    np.testing.assert_allclose(achieved, solution.values, atol=1e-5)
    swept = jm.best_response(game, policy, player="col")
    np.testing.assert_allclose(swept.values, reply.values, atol=1e-6)
    np.testing.assert_array_equal(swept.policy, reply.policy)


def changed(**members):
    return jm.frozen(type("Changed", (Siege,), members))()


def with_outcomes(change):
    return changed(outcomes=lambda *args: change(Siege.outcomes(*args)))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (changed(number=lambda _, x: x["wall"] + 7 * x["purse"]), "does not undo state_at"),
        (changed(state_count=18), "numbers run from 0 to 17"),
        (changed(state_count=2**40), "state_count must be a whole number"),
        (changed(start_probability=lambda _, x: 0.1), "sums to 2.1"),
        (with_outcomes(lambda x: x[:2]), "after actions 0 and 1: the outcomes' .* sum to 0.9"),
        (with_outcomes(lambda x: x[0]), r"a list of \(probability, Step\)"),
        (
            with_outcomes(lambda x: [(1, x[1][1]._replace(state={"wall": 0, "purse": 3}))]),
            "state_at gives another state",
        ),
        (Siege(scale=np.inf), "a reward is"),
        (jm.make("pursuit"), "to be a NumberedGame, it needs"),
    ],
)
def test_a_fault_in_the_rules_is_named(env, message):
    with pytest.raises(ValueError, match=message):
        jm.solve_game(env)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda _: jnp.ones(3) / 3, r"policy\[0, 1\] .* illegal"),
        (lambda _: jnp.array([0.5, 0, 0]), "must sum to 1"),
        (lambda _: jnp.ones(4) / 4, r"\[actions\] = \(3,\)"),
        (np.ones((20, 3)) / 3, r"\(21, 3\)"),
    ],
)
def test_a_fault_in_a_policy_is_named(policy, message):
    with pytest.raises(ValueError, match=message):
        jm.best_response(Siege(), policy)


def test_check_env_compares_play_with_the_outcomes():
    jm.check_env(Goofspiel(3))
    with pytest.raises(ValueError, match="not among the outcomes"):
        jm.check_env(changed(step=lambda *args: Siege.step(*args)._replace(reward=jnp.float32(7))))
    with pytest.raises(ValueError, match="start_probability is 0"):
        jm.check_env(changed(reset=lambda self, _: self.state_at(jnp.int32(0))))
