"""Learners in ordinary JAX, beside the built-in learner that does the same kind of work."""

import statistics

import jaxmarl_minimax as jm
from scripts import own_learners

PEERS = {
    own_learners.DoubleQ: jm.QLearning,
    own_learners.ExpectedSarsa: jm.QLearning,
    own_learners.ActorCritic: jm.QLearning,
    own_learners.RegretMatching: jm.JointActionLearner,
    own_learners.OptimisticMinimaxQ: jm.MinimaxQ,
}
ROUNDS = 3


def measure(args):
    games = {states: jm.make("random", states=states, rows=5, cols=5) for states in (100, 10_000)}
    for own, ours in PEERS.items():
        row = {"learner": own.__name__, "beside": ours.__name__}
        for states, game in games.items():
            rounds = [[_rate(game, x(), args) for x in (own, ours)] for _ in range(ROUNDS)]
            row[f"{states:,} states, updates a second"] = statistics.median(x for x, _ in rounds)
            row[f"{states:,} states, ratio"] = statistics.median(x / y for x, y in rounds)
        yield row


def _rate(game, learner, args):
    seeds = 1024 if args.gpu else 8
    result = jm.sweep(jm.Experiment(game, learner), seeds, 10**6, points=1, progress=False)
    assert result.finite.all(), f"{learner} diverged"
    return result.timings.updates_per_second
