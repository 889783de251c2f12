"""The deep learners at their default settings and steps, in self-play. A seed takes a few minutes.

python -m scripts.check_self_play [CASE ...] [--seeds N]
"""

import argparse
import time

import jax

import jaxmarl_minimax as jm
from jaxmarl_minimax.training.presets import steps_for

PITCH = {"rows": 10, "cols": 12, "discount": 0.95}
CASES = {
    "4x5": ("soccer", "ppo", {}),
    "10x12": ("soccer", "ppo", PITCH),
    "40x50": ("large-soccer", "ppo", {}),
    "dqn-4x5": ("soccer", "minimax-dqn", {}),
    "dqn-10x12": ("soccer", "minimax-dqn", PITCH),
    "chase": ("chase", "ppo", {}),
}


def scores(experiment, run):
    """Exact exploitability; or in the chase, the scores against the strongest challenger."""
    env, policy = experiment.env, experiment.policy(run.policies)
    if "exploitability" in run.metrics:
        return {x: run.metrics[x][-1] for x in ("exploitability", "opponent_exploitability")}
    if isinstance(env, jm.NumberedGame):
        return {"exploitability": jm.exploitability(env, policy, tolerance=1e-4)}
    own = experiment.policy(run.policies, "evader")
    return jm.challenge(env, policy, init=own, episodes=4096)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    for case in given.cases:
        game, learner, options = CASES[case]
        experiment = jm.preset("default", game, learner=learner, **options)
        steps = steps_for("default", experiment)
        for seed in range(given.seeds):
            start = time.process_time()
            run = jax.block_until_ready(jm.train(jax.random.key(seed), experiment, steps, points=1))
            spent = f"{steps:,} steps in {time.process_time() - start:.0f} CPU seconds"
            figures = ", ".join(f"{k} {x:.4f}" for k, x in scores(experiment, run).items())
            print(f"{case}, seed {seed}: {spent}; {figures}", flush=True)


if __name__ == "__main__":
    main()
