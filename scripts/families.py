"""Families of matrix games on which LP solvers go wrong. The tests draw on them too."""

import functools

import jax
import numpy as np

import jaxmarl_minimax as jm


def uniform(rng, shape):
    return rng.uniform(-1, 1, shape)


def signs(rng, shape):
    return rng.integers(-1, 2, shape).astype(float)


def small_integers(rng, shape):
    return rng.integers(-9, 10, shape).astype(float)


def duplicates(rng, shape):
    count, m, n = shape
    games = np.take_along_axis(uniform(rng, shape), rng.integers(m, size=(count, m, 1)), 1)
    return np.take_along_axis(games, rng.integers(n, size=(count, 1, n)), 2)


def low_rank(rng, shape):
    count, m, n = shape
    kept = np.arange(3) < rng.integers(1, 4, (count, 1, 1))
    return (kept * uniform(rng, (count, m, 3))) @ uniform(rng, (count, 3, n))


def learned(rng, shape):
    """Soccer's stage games part of the way through training, cut down or tiled to `shape`."""
    count, m, n = shape
    games = _learned_tables()[rng.integers(len(_learned_tables()), size=count)]
    return games[:, np.arange(m) % 5][:, :, np.arange(n) % 5].astype(float)


def decades(rng, shape, low, high):
    """One power of ten for each game."""
    return 10 ** rng.uniform(low, high, (shape[0], 1, 1))


def noisy(family, low=-7, high=-2):
    return lambda rng, shape: (
        family(rng, shape) + uniform(rng, shape) * decades(rng, shape, low, high)
    )


FAMILIES = {
    "uniform": uniform,
    "signs": signs,
    "small integers": small_integers,
    "duplicates": duplicates,
    "signs + noise": noisy(signs),
    "duplicates + noise": noisy(duplicates),
    "signs + faint noise": noisy(signs, -16, -7),
    "duplicates + faint noise": noisy(duplicates, -16, -7),
    "low rank": low_rank,
    "constant": lambda rng, shape: np.ones(shape) * uniform(rng, (shape[0], 1, 1)),
    "large offset": lambda rng, shape: uniform(rng, shape) + decades(rng, shape, 2, 6),
    "extreme scales": lambda rng, shape: uniform(rng, shape) * decades(rng, shape, -20, 20),
    "six decades": lambda rng, shape: np.sign(uniform(rng, shape)) * 1e3 ** uniform(rng, shape),
    "learned": learned,
}
WELL_POSED = "uniform", "signs", "small integers"


def allowed_gap(family, dtype):
    """What `solve_matrix` promises, as a share of the payoff range."""
    if dtype == np.float32:
        return 1e-5
    return 1e-12 if family in WELL_POSED else 1e-6


def relative_gap(payoff, row, col):
    """The duality gap over the payoff range, in float64. Infinite for a false distribution."""
    tolerance = 8 * np.finfo(row.dtype).eps
    payoff, row, col = (np.asarray(x, float) for x in (payoff, row, col))
    payoff = payoff - payoff.min((-2, -1), keepdims=True)
    upper = np.einsum("...ij,...j->...i", payoff, col).max(-1)
    lower = np.einsum("...i,...ij->...j", row, payoff).min(-1)
    spread = payoff.max((-2, -1))
    sound = [(x >= 0).all(-1) & (abs(x.sum(-1) - 1) <= tolerance) for x in (row, col)]
    return np.where(sound[0] & sound[1], (upper - lower) / np.where(spread > 0, spread, 1), np.inf)


@functools.cache
def _learned_tables():
    with jax.enable_x64(False):
        runs = [
            jm.train(jax.random.key(steps), jm.preset("littman", "soccer"), steps, points=1)
            for steps in (30_000, 100_000, 300_000, 1_000_000)
        ]
    return np.concatenate([tables.q for x in runs for tables in (x.tables, x.opponent_tables)])
