"""Tune the scripted pursuer for each swarm size, by the measure that ranks learned policies.

python -m scripts.tune_scripted
"""

import numpy as np
from scipy.optimize import differential_evolution

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.pursuit.baseline import Scripted

TUNING_SEED = 1_000_001  # so that the default episodes stay fresh
BOUNDS = np.log([(1e-3, 0.05), (1e-3, 0.05), (0.01, 1)])

for agents in (8, 16, 32, 64):
    env = jm.make("pursuit", agents=agents)

    def cost(logs, env=env):
        scores = jm.evaluate(env, Scripted(*np.exp(logs)), seed=TUNING_SEED)
        return np.nan_to_num(-env.merit(scores), nan=1).item()

    best = differential_evolution(cost, BOUNDS, popsize=5, maxiter=14, tol=0, polish=False, rng=0)
    scores = jm.evaluate(env, Scripted(*np.exp(best.x)), 512)
    print(agents, np.exp(best.x).round(4), {name: f"{x:.3f}" for name, x in scores.items()})
