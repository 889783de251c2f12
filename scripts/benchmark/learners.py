"""Every learner at default settings, on a small and a large task."""

from functools import partial

import jaxmarl_minimax as jm
from jaxmarl_minimax.learners.catalogue import LEARNERS
from scripts.benchmark.timing import swept

SOCCER, LARGE_SOCCER = ("soccer", {}), ("soccer", {"rows": 6, "cols": 7})
# The tasks of each learner with a network, and its steps. `swarm` times `shared-dqn`.
NETWORKS = {
    "minimax-dqn": ([SOCCER, ("large-soccer", {})], 600),
    "shared-dqn": ([], 0),
    "ppo": ([SOCCER, ("chase", {"pursuers": 24})], 1600),
}


def cases(args):
    for learner in LEARNERS:
        tasks, steps = NETWORKS.get(learner, ([SOCCER, LARGE_SOCCER], 10**6))
        seeds = (1 if learner in NETWORKS else 2) * (512 if args.gpu else 1)
        for name, options in tasks:
            task = ", ".join([name, *(f"{key}={x}" for key, x in options.items())])
            labels = {"learner": f"`{learner}`", "task": task, "seeds": seeds, "steps": steps}
            yield labels, partial(_row, learner, name, options, seeds, steps)


def _row(learner, name, options, seeds, steps):
    experiment = jm.preset("default", name, learner=learner, **options)
    result = swept(experiment, seeds, steps, points=3 if learner in NETWORKS else 21)
    assert result.finite.all(), "training diverged"
    if "exploitability" in result.metrics:
        # A learner with no guarantee, such as Q-learning, may improve only on one of them.
        errors = result.metrics[
            [x for x in ("exploitability", "value_error") if x in result.metrics]
        ]
        curves = errors.mean("seed").to_dataarray().values
        assert (curves[:, -1] < curves[:, 0]).any(), "it did not learn"
    timings = result.timings
    return {
        "steps a second": seeds * steps / timings.train_seconds,
        "updates a second": timings.updates_per_second,
        "evaluation / training": timings.evaluate_seconds / timings.train_seconds,
        "compile, s": timings.compile_seconds,
    }
