"""Tune the pursuit's scripts: their gains for each swarm size, and then their caution.

python -m scripts.tune_scripted field|ranges [SIZE ... | caution]

It prints what belongs in `envs/pursuit/baseline.py`, and starts from what is there.
"""

import functools
import sys

import jax
import numpy as np

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.pursuit import baseline
from jaxmarl_minimax.envs.teams import as_teams
from jaxmarl_minimax.metrics.episodes import default_episodes, score

GENERATIONS, POPULATION, ELITE = 14, 20, 5
DISTURBED = [
    {"latency": 1},
    {"sensor_noise": 0.02},
    {"motion_noise": 0.01},
    {"obstacles": 4},
]  # in the order of the caution's terms


def cost(env, script, generation):
    """The validation score, but for counting collisions, so that it has a slope where all fail."""
    teams, key = as_teams(env), jax.random.key(1_000_000 + generation)  # not `evaluate`'s episodes
    episodes = max(default_episodes(teams) * 200 // env.horizon // (1 + (env.agents > 64) * 2), 4)
    scores = jax.device_get(score(teams, {"agents": script}, key, episodes, "agents"))
    collisions = (1 - scores["safe"]) * env.agents / 2
    return 8 * min(collisions, collisions**0.5) + scores["final_distance"]


def minimise(cost, start):
    """The cross-entropy method, on logarithms. Each generation has fresh episodes."""
    rng, mean, spread = np.random.default_rng(0), np.log(start), np.full(len(start), 0.15)
    for generation in range(GENERATIONS):
        tried = mean + spread * rng.normal(size=(POPULATION, len(mean)))
        elite = tried[np.argsort([cost(np.exp(x), generation) for x in tried])[:ELITE]]
        spread = 0.6 * spread + 0.4 * np.sqrt(((elite - mean) ** 2).mean(0))
        mean = elite.mean(0)
    return tuple(float(f"{x:.3g}") for x in np.exp(mean))


def report(label, found, env, script):
    scores = jm.evaluate(env, script)
    print(f"{label}: {found},  #", *(f"{k} {x:.3f}" for k, x in scores.items()), flush=True)


def tune_gains(sensor, agents):
    env = jm.make("pursuit", sensor=sensor, agents=agents, horizon=200 if agents <= 64 else 400)
    now = env.baselines("agents")["scripted"]
    script = functools.partial(type(now).tuned_for, env)
    gains = minimise(lambda x, turn: cost(env, script(x), turn), now.gains)
    report(agents, gains, env, script(np.array(gains)))


def tune_caution(sensor, term):
    """One term, in the variant of the task that it alone is for."""
    env = jm.make("pursuit", sensor=sensor, **DISTURBED[term])
    kind = type(env.baselines("agents")["scripted"])
    tried = np.geomspace(0.1, 6, 20).round(2)
    scripts = [kind.tuned_for(env, caution=x * np.eye(4)[term]) for x in tried]
    best = np.argmin([np.mean([cost(env, x, turn) for turn in range(2)]) for x in scripts])
    report(DISTURBED[term], tried[best], env, scripts[best])


if __name__ == "__main__":
    sensor, *wanted = sys.argv[1:]
    sizes = baseline.FIELD_GAINS if sensor == "field" else baseline.RANGES_GAINS
    if wanted == ["caution"]:
        for term in range(len(DISTURBED)):
            tune_caution(sensor, term)
    else:
        for agents in map(int, wanted or sizes):
            tune_gains(sensor, agents)
