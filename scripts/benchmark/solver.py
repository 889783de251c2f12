"""`solve_matrix`, called without `jit`, beside linrax under `jit` and `vmap`, and SciPy's HiGHS."""

import importlib.util

import jax
import jax.numpy as jnp
import numpy as np

import jaxmarl_minimax as jm
from scripts.benchmark.timing import timed
from scripts.families import FAMILIES, allowed_gap, relative_gap
from scripts.oracles import highs

SHAPES = [
    (2, 2),
    (3, 3),
    (5, 5),
    (4, 6),
    (7, 4),
    (10, 10),
    (16, 16),
    (32, 32),
    (64, 64),
    (256, 256),
]
CASES = [("uniform", shape) for shape in SHAPES] + [("learned", (5, 5))]
LINRAX_LARGEST = 64


def measure(args):
    rng = np.random.default_rng(0)
    for family, (m, n) in CASES:
        count = max((2**24 if args.gpu else 2**19) // (m * n), 4)
        games = FAMILIES[family](rng, (count, m, n)).astype(np.float32)
        solution, first, seconds = timed(jm.solve_matrix, jnp.asarray(games))
        gap = relative_gap(games, solution.row, solution.col).max()
        assert gap <= allowed_gap(family, np.float32), f"a gap of {gap} at {m}x{n}"
        # linrax never returns on some learned tables.
        ours, peer = (
            count / seconds,
            None if family == "learned" else _linrax_rate(games, solution.value),
        )
        values, _, highs_seconds = timed(lambda games: [highs(x) for x in games], games[:2])
        np.testing.assert_allclose(values, solution.value[:2], atol=1e-5)
        yield {
            "games": f"{family} {m}x{n}",
            "batch": count,
            "games a second": ours,
            "linrax": peer,
            "times linrax": peer and ours / peer,
            "times HiGHS": ours * highs_seconds / 2,
            "one game, microseconds": 1e6 * timed(jm.solve_matrix, jnp.asarray(games[0]))[2],
            "compile, seconds": first - seconds,
        }


def _linrax_rate(games, values):
    """At whichever batch size suits it best. It need be right only on the median game."""
    if importlib.util.find_spec("linrax") is None or games.shape[-1] > LINRAX_LARGEST:
        return None
    from linrax import linprog

    def value(payoff):
        m, n = payoff.shape
        step, _ = linprog(-jnp.ones(n), A_ub=payoff + 2, b_ub=jnp.ones(m))
        return 1 / step.x.sum() - 2

    rates = []
    for count in (len(games) // 512 + 1, len(games) // 64 + 1, len(games) // 8):
        found, _, seconds = timed(jax.jit(jax.vmap(value)), jnp.asarray(games[:count]))
        assert np.median(abs(found - values[:count])) < 1e-3, "linrax is not solving these games"
        rates.append(count / seconds)
    return max(rates)
