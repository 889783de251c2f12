"""How well, and how fast, SharedDQN's defaults learn in JaxMARL. It needs the jaxmarl extra.

python -m scripts.check_jaxmarl [TASK ...]

A task is the name of an MPE environment of two teams, or a scenario of HeuristicEnemySMAX. One that
begins with ppo: is a scenario for PPO's defaults.
"""

import itertools
import sys
import time

import jax
import jax.numpy as jnp

import jaxmarl_minimax as jm
from jaxmarl_minimax.interop import jaxmarl_options
from jaxmarl_minimax.training.presets import NETWORK_STEPS, steps_for
from scripts.benchmark.timing import print_rows

TASKS = "MPE_simple_tag_v3", "MPE_simple_adversary_v3", "3m", "ppo:3m", "default", "2s3z"
EVALUATION_STEPS = 1000, 2000, 4000, 8000, 16_000, NETWORK_STEPS
EPISODES, BARE_STEPS = 1024, 500


def timed(function):
    """What `function` gives for seed 0, and the CPU seconds that it takes once compiled."""
    compiled = jax.jit(function).lower(key := jax.random.key(0)).compile()
    start = time.process_time()
    return jax.block_until_ready(compiled(key)), time.process_time() - start


def train(experiment):
    return timed(lambda key: jm.train(key, experiment, NETWORK_STEPS, points=EVALUATION_STEPS))


def check_teams(name):
    """Each team's return, trained or random, against the other, trained or random."""
    experiment = jm.Experiment(env := jm.from_jaxmarl(name))
    run, seconds = train(experiment)
    print(f"\n{name}: {seconds:.0f} CPU seconds")
    rows = []
    for kinds in itertools.product(("trained", "random"), repeat=2):
        players = dict(zip(env.teams, kinds, strict=True))
        policies = {
            team: experiment.policy(run.policies, team) if kind == "trained" else kind
            for team, kind in players.items()
        }
        scores = jm.evaluate(env, policies, EPISODES)
        rows.append(players | {f"{x}_return": scores[f"{x}_return"].item() for x in env.teams})
    print_rows(rows)


def check_smax(scenario):
    env = jm.from_jaxmarl(
        "HeuristicEnemySMAX", scenario=None if scenario == "default" else scenario
    )
    source = jaxmarl_options.make(env.source, env.options)
    experiment = jm.Experiment(env)
    run, seconds = train(experiment)
    envs = round(experiment.learner.parallel / source.num_agents)
    policies = {"trained": experiment.policy(run.policies), "random": "random"}
    wins = {f"win, {k}": jm.evaluate(env, x, EPISODES)["win"].item() for k, x in policies.items()}
    bare = timed(lambda key: step_at_random(source, key, envs))[1]
    speeds = {
        "CPU seconds": seconds,
        "steps a CPU second": envs * NETWORK_STEPS / seconds,
        "JaxMARL alone": envs * BARE_STEPS / bare,
    }
    print()
    print_rows([{"scenario": scenario} | wins | speeds])
    curve = zip(EVALUATION_STEPS, run.metrics["win"].tolist(), strict=True)
    print_rows({"step": step, "environment steps": step * envs, "win": win} for step, win in curve)


def check_ppo(scenario):
    env = jm.from_jaxmarl("HeuristicEnemySMAX", scenario=scenario)
    steps = steps_for("default", experiment := jm.Experiment(env, jm.PPO()))
    run, seconds = timed(lambda key: jm.train(key, experiment, steps, points=1))
    win = jm.evaluate(env, experiment.policy(run.policies), EPISODES)["win"].item()
    print_rows([{"PPO's scenario": scenario, "steps": steps, "win": win, "CPU seconds": seconds}])


def step_at_random(source, key, envs):
    """JaxMARL's own loop with no learner: legal actions at random, and `step`, which resets."""

    def step(carry, key):
        *keys, key = jax.random.split(key, source.num_agents + 1)
        masks = source.get_avail_actions(carry[1])
        pairs = zip(source.agents, keys, strict=True)
        actions = {x: jax.random.categorical(k, jnp.log(masks[x].astype(float))) for x, k in pairs}
        return source.step(key, carry[1], actions)[:2], None

    def play(key):
        return jax.lax.scan(step, source.reset(key), jax.random.split(key, BARE_STEPS))[0]

    return jax.vmap(play)(jax.random.split(key, envs))


if __name__ == "__main__":
    for task in sys.argv[1:] or TASKS:
        if task.startswith("ppo:"):
            check_ppo(task.removeprefix("ppo:"))
        else:
            (check_teams if task.startswith("MPE") else check_smax)(task)
