"""Learners in ordinary JAX, beside the built-in learner that does the same kind of work."""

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


def cases(args):
    for own, ours in PEERS.items():
        labels = {"learner": f"`{own.__name__}`", "beside": f"`{ours.__name__}`"}
        yield labels, partial(_row, own, ours, 1024 if args.gpu else 4)


def _row(own, ours, seeds):
    row = {}
    for states in (100, 10_000):
        game = jm.make("random", states=states, rows=5, cols=5)
        rate, built_in = (_rate(game, x(), seeds) for x in (own, ours))
        row[f"{states:,} states, updates a second"] = rate
        row[f"{states:,} states, ratio"] = rate / built_in
    return row


def _rate(game, learner, seeds):
    result = swept(jm.Experiment(game, learner), seeds, 10**6, points=1)
    assert result.finite.all(), f"{learner} diverged"
    return result.timings.updates_per_second
