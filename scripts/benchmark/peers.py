"""Minimax-Q beside the same learner in Numba, on linrax, and with an LP call for each update."""

from functools import partial

import numpy as np

import jaxmarl_minimax as jm
from scripts.benchmark import peer_learners
from scripts.benchmark.peer_solvers import by_highs, by_pulp, installed
from scripts.benchmark.timing import swept
from scripts.oracles import highs

# Each game's options, and the steps of a run.
CASES = {
    "matching pennies": ("matching-pennies", {}, 10**6),
    "soccer": ("soccer", {}, 10**6),
    "soccer, 10,000 steps": ("soccer", {}, 10**4),
    **{
        f"100 states, {n}x{n}": ("random", {"rows": n, "cols": n}, 10**6 if n < 8 else 10**5)
        for n in (7, 16)
    },
}


def cases(args):
    for label, (name, options, steps) in CASES.items():
        seeds = 4096 if args.gpu else max(8, 10**7 // steps // 2)
        yield {"game": label}, partial(_row, name, options, seeds, steps)


def _row(name, options, seeds, steps):
    experiment = jm.preset("littman", name, opponent="random", **options)
    result, game = swept(experiment, seeds, steps, points=1), experiment.env
    assert result.finite.all(), "training diverged"
    ours, actions = result.timings.updates_per_second, game.reward.shape[1]
    rates = {
        "Numba": installed("numba") and _checked(*peer_learners.in_numba(game, steps)),
        "linrax": name != "random"  # on some of those, its simplex cycles for ever
        and installed("linrax")
        and _checked(*peer_learners.on_linrax(game, 20_000 // actions**2, 256)),
        "HiGHS": _checked(*peer_learners.in_python(game, 300, _filling(by_highs))),
        "PuLP": installed("pulp")
        and _checked(*peer_learners.in_python(game, 100, _filling(by_pulp))),
    }
    ratios = {f"times {peer}": ours / rate if rate else None for peer, rate in rates.items()}
    return {"updates a second": ours, **ratios}


def _filling(solve):
    def maxmin(payoff, strategy, *_):
        value, strategy[:] = solve(payoff.astype(float))
        return value

    return maxmin


def _checked(rate, q, values):
    """A peer must have solved most of the states that it has learnt most about."""
    changed = np.argsort(-abs(np.asarray(q) - 1).sum((1, 2)))[:9]
    errors = [abs(highs(q[state]) - values[state]) for state in changed]
    assert np.median(errors) < 5e-3, "a peer's values do not solve its Q"
    return rate
