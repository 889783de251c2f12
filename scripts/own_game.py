"""Write down a game, solve it exactly, and learn it on a thousand seeds with `jit` and `vmap`."""

import jax
import numpy as np

import jaxmarl_minimax as jm

SEEDS, STEPS = 1000, 20_000

# An inspector picks a row (inspect, rest) and a firm picks a column (comply, cheat). A firm that is
# caught cheating goes on probation, state 1, where the fine is higher.
reward = [[[-1, 2], [0, -3]], [[-1, 6], [0, -3]]]
transition = np.zeros((2, 2, 2, 2))
transition[0] = [1, 0]
transition[1] = [0.2, 0.8]
transition[:, 0, 1] = [0, 1]
game = jm.MarkovGame.from_dense(reward, transition, discount=0.9, initial=[1, 0])

exact = jm.solve_game(game)
experiment = jm.Experiment(game, jm.MinimaxQ())
keys = jax.random.split(jax.random.key(0), SEEDS)
runs = jax.jit(jax.vmap(lambda key: jm.train(key, experiment, steps=STEPS)))(keys)

np.set_printoptions(precision=3)
print("values           exact", exact.values, "learned", runs.tables.values.mean(0))
print("probabilities to inspect  exact", exact.row[:, 0], "learned", runs.row[:, :, 0].mean(0))
print(f"worst seed's exploitability {runs.metrics['exploitability'][:, -1].max():.4f}")
