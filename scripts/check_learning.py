"""Exact exploitability after a million steps of self-play, at default settings, as a table.

`python -m scripts.check_learning` takes a few minutes. Name learners to run only those.
"""

import argparse

import jaxmarl_minimax as jm
from scripts.hard_games import with_forbidden_actions

STEPS = 1_000_000
RANDOM = {"states": 50, "rows": 4, "cols": 4, "ending": 0, "discount": 0.99}
GAMES = [
    ("soccer", {}),
    ("soccer", {"discount": 0.99}),
    ("soccer", {"rows": 6, "cols": 8, "discount": 0.95}),
    ("goofspiel", {}),
    ("oshi-zumo", {}),
    ("random", RANDOM),
    ("soccer", {"rows": 5, "cols": 6, "discount": 0.97}),
    ("soccer", {"rows": 3, "cols": 7, "discount": 0.8}),
    ("goofspiel", {"cards": 4}),
    ("oshi-zumo", {"coins": 10, "size": 3}),
    ("oshi-zumo", {"coins": 14, "size": 3, "min_bid": 1, "discount": 0.95}),
    ("random", {"seed": 1, "states": 200}),
    ("random", {"seed": 2, "states": 30, "rows": 8, "cols": 8, "outcomes": 5, "discount": 0.95}),
    ("random", {"seed": 3, "states": 500, "rows": 2, "cols": 2, "ending": 0, "discount": 0.98}),
]


def games():
    for name, options in GAMES:
        label = ", ".join([name, *(f"{option}={x}" for option, x in options.items())])
        yield label, jm.make(name, **options)
    endless = jm.make("random", **RANDOM)
    yield "the 50-state game, every reward plus 100", endless.replace(reward=endless.reward + 100)
    yield "soccer, with an action that costs 1e9", with_forbidden_actions(jm.make("soccer"), 1e9)


def curve(game, learner, seeds):
    """Each seed's exploitability before play, where its policy is uniform, and after."""
    experiment = jm.preset("default", game, learner=learner)
    return jm.sweep(
        experiment, seeds, STEPS, points=2, progress=False
    ).metrics.exploitability.values


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", default=["nash-vi", "minimax-q"])
    parser.add_argument("--seeds", type=int, default=8)
    given = parser.parse_args()
    print(f"| game | uniform play | {' | '.join(given.learners)} |")
    print("| --- " * (2 + len(given.learners)) + "|")
    for label, game in games():
        curves = [curve(game, learner, given.seeds) for learner in given.learners]
        cells = (
            f"{x[:, -1].mean():.4f} ± {x[:, -1].std(ddof=1) / len(x) ** 0.5:.4f}" for x in curves
        )
        print(f"| {label} | {curves[0][0, 0]:.3g} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
