"""`solve_matrix`, called without `jit`, beside other solvers. Those in JAX get `jit` and `vmap`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxmarl_minimax as jm
from scripts.benchmark.peer_solvers import by_highs, by_linrax, by_openspiel, by_qpax, installed
from scripts.benchmark.timing import timed
from scripts.families import FAMILIES, allowed_gap, relative_gap

SHAPES = (2, 2), (5, 5), (7, 4), (10, 10), (64, 64), (256, 256)
CASES = [("uniform", shape) for shape in SHAPES] + [("learned", (5, 5))]
JAX_PEERS_LARGEST = 64


def cases(args):
    for family, (m, n) in CASES:
        count = (2**24 if args.gpu else 2**19) // (m * n)
        yield {"games": f"{family} {m}x{n}"}, partial(_row, family, count, m, n)


def solved(family, games):
    """As `timed`, once NumPy has checked each duality gap."""
    solution, first, seconds = timed(jm.solve_matrix, jnp.asarray(games))
    gap = relative_gap(games, solution.row, solution.col).max()
    assert gap <= allowed_gap(family, np.float32), f"a gap of {gap}"
    return solution, first, seconds


def _row(family, count, m, n):
    games = FAMILIES[family](np.random.default_rng(0), (count, m, n)).astype(np.float32)
    solution, first, seconds = solved(family, games)
    small, values = max(m, n) <= JAX_PEERS_LARGEST, np.asarray(solution.value)
    # linrax never returns on some learned tables.
    suits_linrax = small and family == "uniform" and installed("linrax")
    rates = {
        "linrax": suits_linrax and _batched_rate(by_linrax, games, values),
        "qpax": small and installed("qpax") and _batched_rate(by_qpax, games[::8], values[::8]),
        "HiGHS": _serial_rate(by_highs, games, values),
        "OpenSpiel": installed("pyspiel", "cvxpy", "ecos")
        and _serial_rate(by_openspiel, games, values),
    }
    return {
        "games a second": count / seconds,
        **{f"times {x}": count / seconds / rate if rate else None for x, rate in rates.items()},
        "one game, µs": 1e6 * timed(jm.solve_matrix, jnp.asarray(games[0]))[2],
        "compile, s": first - seconds,
    }


def _batched_rate(solve, games, values):
    """At whichever batch size suits it best. It need be right only on the median game."""
    rates = []
    for count in (len(games) // 512 + 1, len(games) // 64 + 1, len(games) // 8 + 1):
        (found, _), _, seconds = timed(jax.jit(jax.vmap(solve)), jnp.asarray(games[:count]))
        errors = np.nan_to_num(abs(found - values[:count]), nan=np.inf)
        if np.median(errors) < 1e-2:
            rates.append(count / seconds)
    return max(rates, default=None)


def _serial_rate(solve, games, values):
    found, _, seconds = timed(lambda games: [solve(x)[0] for x in games], games[:2].astype(float))
    np.testing.assert_allclose(found, values[:2], atol=1e-5)
    return 2 / seconds
