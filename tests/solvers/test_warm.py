import jax
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.kernels import kernel, read, write
from jaxmarl_minimax.solvers.certificate import Equilibrium
from jaxmarl_minimax.solvers.matrix import copy_legal
from jaxmarl_minimax.solvers.support import solve_on_support
from jaxmarl_minimax.solvers.tracking import Tracker
from jaxmarl_minimax.solvers.warm import blank_trackers, revise
from scripts.families import FAMILIES, relative_gap
from scripts.oracles import highs


def solved(games):
    solution = jm.solve_matrix(games)
    return Equilibrium(solution.value, solution.row, solution.col)


@jax.vmap
@kernel
def follow(known, payoff, i, j, new):
    equilibrium, tracker = known
    trackers = jax.tree.map(lambda row: row[None], tracker)
    equilibrium, trackers = revise(equilibrium, payoff, None, (i, j, new), trackers, np.int32(0))
    return (equilibrium, jax.tree.map(lambda x: x[0], trackers)), write(payoff, new, i, j)


@pytest.mark.parametrize(
    "shape", [(2, 2), (2, 3), (5, 5), (7, 4), (8, 9), (1, 4), (12, 11)], ids=str
)
def test_the_guarantee_holds_through_a_long_run_of_changes(shape):
    rng = np.random.default_rng(0)
    games = np.concatenate([family(rng, (200, *shape)) for family in FAMILIES.values()])
    games, index = games.astype(np.float32), np.arange(len(games))
    known = solved(games), blank_trackers(*games.shape)
    for _ in range(100):
        # Moving one payoff toward another, as learning does, makes ties and near ties.
        i, j, k, m = (rng.integers(n, size=len(games)) for n in shape * 2)
        old, rate = games[index, i, j], rng.choice(np.float32([0, 1e-6, 1e-3, 0.1, 1]), len(games))
        known, games = jax.device_get(
            follow(known, games, i, j, old + rate * (games[index, k, m] - old))
        )
        value, row, col = known[0]
        assert relative_gap(games, row, col).max() <= 1e-5
    exact = np.asarray(jm.solve_matrix(games).value)
    assert (abs(value - exact) <= 1e-5 * np.ptp(games, (1, 2)) + np.spacing(abs(exact))).all()


def test_a_support_of_up_to_four_actions_needs_no_simplex():
    games = FAMILIES["uniform"](np.random.default_rng(0), (2000, 5, 5)).astype(np.float32)
    known = solved(games)
    found, proven = jax.device_get(jax.vmap(kernel(solve_on_support))(known, games, None))
    played = np.count_nonzero(known.row, axis=1)
    assert all(proven[played == count].mean() > 0.99 for count in (1, 2, 3, 4))
    np.testing.assert_allclose(found.value[proven], known.value[proven], atol=1e-5)


def test_a_tracker_follows_its_game_without_starting_afresh():
    @jax.vmap
    @kernel
    def track(packed, payoff, masks, i, j, new):
        tracker = packed.unpacked().changed(i, j, read(payoff, i, j), new)
        payoff = write(payoff, new, i, j)
        tracker, found, proven = tracker.solved(copy_legal(payoff, *masks), np.float32(0))
        return tracker.packed(), payoff, found, proven

    rng, count = np.random.default_rng(0), 50
    games = rng.uniform(-1, 1, (count, 7, 8)).astype(np.float32)
    masks = tuple(rng.random((count, n)) < 0.8 for n in (7, 8))
    begin = kernel(lambda payoff, masks: Tracker.of(copy_legal(payoff, *masks), masks).packed())
    packed = jax.vmap(begin)(games, masks)
    for _ in range(300):
        i, j = ((rng.random(legal.shape) * legal).argmax(1) for legal in masks)
        new = rng.uniform(-1, 1, count).astype(np.float32)
        packed, games, found, proven = jax.device_get(track(packed, games, masks, i, j, new))
        assert proven.all()
    for game, rows, cols, value, row, col in zip(games, *masks, *found, strict=True):
        assert value == pytest.approx(highs(game[rows][:, cols]), abs=1e-6)
        assert not row[~rows].any()
        assert not col[~cols].any()


@pytest.mark.parametrize("penalty", [1e9, 1e20])
@pytest.mark.parametrize("size", [2, 4, 9])
def test_a_penalised_action_costs_no_accuracy_as_payoffs_change(size, penalty):
    rng = np.random.default_rng(0)
    games = rng.uniform(-1, 1, (100, size + 1, size)).astype(np.float32)
    known = solved(games), blank_trackers(*games.shape)
    for step in range(60):
        i, j = (rng.integers(n, size=100) for n in games.shape[1:])
        if step < size:  # as a learner finds the penalty, one entry at a time
            i, j = 0 * i, 0 * j + step
        new = np.where(i == 0, -penalty, rng.uniform(-1, 1, 100)).astype(np.float32)
        known, games = jax.device_get(follow(known, games, i, j, new))
        if step >= size:
            _, row, col = known[0]
            assert not row[:, 0].any()
            assert relative_gap(games[:, 1:], row[:, 1:], col).max() <= 1e-5
