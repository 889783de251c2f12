"""Learners in ordinary JAX, beside the built-in learner that does the same kind of work."""

import statistics
from functools import partial

import jaxmarl_minimax as jm
from scripts import own_learners
from scripts.benchmark.timing import swept

PEERS = {
    own_learners.DoubleQ: jm.QLearning,
    own_learners.ExpectedSarsa: jm.QLearning,
    own_learners.ActorCritic: jm.QLearning,
    own_learners.RegretMatching: jm.JointActionLearner,
    own_learners.OptimisticMinimaxQ: jm.MinimaxQ,
}
ROUNDS = 3


def cases(args):
    for own, ours in PEERS.items():
        labels = {"learner": f"`{own.__name__}`", "beside": f"`{ours.__name__}`"}
        yield labels, partial(_row, own, ours, 1024 if args.gpu else 2)


def _row(own, ours, seeds):
    row = {}
    for states in (100, 10_000):
        game = jm.make("random", states=states, rows=5, cols=5)
        rounds = [[_rate(game, x(), seeds) for x in (own, ours)] for _ in range(ROUNDS)]
        row[f"{states:,} states, updates a second"] = statistics.median(x for x, _ in rounds)
        row[f"{states:,} states, ratio"] = statistics.median(x / y for x, y in rounds)
    return row


def _rate(game, learner, seeds):
    result = swept(jm.Experiment(game, learner), seeds, 10**6, points=1)
    assert result.finite.all(), f"{learner} diverged"
    return result.timings.updates_per_second
