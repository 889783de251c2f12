"""Why the literal pursuit fails: from the naive preset to the default, one change at a time.

python -m scripts.swarm_ablation [SEEDS]
"""

import sys

import jax

import jaxmarl_minimax as jm
from jaxmarl_minimax.results.settings import change_all
from jaxmarl_minimax.training.presets import NETWORK_STEPS

default = jm.preset("default", "pursuit")
REPAIRS = {
    "A collision costs 200, not 1": ["env.collision_penalty"],
    "Squared error, not Huber's": ["learner.huber"],
    "Discount 0.85, not 0.99": ["learner.discount"],
    "Double, 5-step targets": ["learner.double", "learner.n_step"],
    "A falling learning rate, and the default's other rates": [
        "learner.learning_rate",
        "learner.exploration",
        "learner.reward_scale",
        "learner.max_gradient_norm",
        "env.collision_ends",
    ],
    "The compass network": ["learner.network"],
    "Keep the best by validation: the default": ["learner.validate_every"],
}

experiments = {"The naive preset": (experiment := jm.preset("naive", "pursuit"))}
for label, paths in REPAIRS.items():
    parts = (path.split(".") for path in paths)
    changes = {f"{part}.{name}": getattr(getattr(default, part), name) for part, name in parts}
    experiments[label] = experiment = change_all(experiment, changes)

print("| Change | clean | distance | Steps survived |\n| --- | --- | --- | --- |")
for label, experiment in experiments.items():
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 4
    result = jm.sweep(experiment, seeds, NETWORK_STEPS, points=1, progress=False)
    collided = [
        jm.trajectories(default.env, result.policy(k), 128)["collided"] for k in range(seeds)
    ]
    survived = (~jax.numpy.stack(collided)[:, :, 1:].any(-1)).sum(-1).mean()
    clean, distance = result.final.clean, result.final.distance
    # A seed with no clean episode has no distance, so say how many have one.
    counted = "" if distance.notnull().all() else f" ({distance.count().item()} of {seeds} seeds)"
    print(
        f"| {label} | {clean.mean():.1%} ({clean.min():.1%} to {clean.max():.1%})"
        f" | {distance.mean():.3f}{counted} | {survived:.0f} |",
        flush=True,
    )
