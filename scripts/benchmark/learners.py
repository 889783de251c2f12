"""Every learner of two-player games, in self-play on soccer."""

import jaxmarl_minimax as jm
from jaxmarl_minimax.learners.catalogue import LEARNERS
from jaxmarl_minimax.training.presets import has_network


def measure(args):
    for name in (name for name in LEARNERS if name != "shared-dqn"):
        experiment = jm.preset("default", "soccer", learner=name)
        seeds, steps = (1, 5000) if has_network(experiment) else (8, 10**6)
        result = jm.sweep(experiment, seeds * (512 if args.gpu else 1), steps, progress=False)
        errors = result.metrics.value_error.mean("seed", skipna=False).values
        assert errors[-1] < errors[0], f"{name} did not learn"
        yield {
            "learner": name,
            "seeds": result.metrics.sizes["seed"],
            "steps": steps,
            "updates a second": result.timings.updates_per_second,
            "compile, seconds": result.timings.compile_seconds,
        }
