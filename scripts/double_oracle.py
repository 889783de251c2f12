"""Double oracle on soccer, with best responses that are learnt.

Each side starts with one action in each state. A round solves the game that is restricted to the
actions found so far, trains a Q-learner against each side's solution, and adds what it plays.
"""

import jax
import numpy as np

import jaxmarl_minimax as jm

OTHER = {"row": "col", "col": "row"}


def double_oracle(game, rounds=8, steps=2_000_000):
    """Yield each round's NashConv in the full game, and the share of actions found."""
    states, actions = game.row_legal.shape
    one_hot = np.eye(actions, dtype=bool)
    found = dict.fromkeys(OTHER, one_hot[np.full(states, actions - 1)])  # standing still
    anywhere = game.replace(initial=np.full(states, 1 / states))  # so that oracles see every state
    exact = jm.solve_game(game)

    for key in jax.random.split(jax.random.key(0), rounds):
        restricted = jm.solve_game(game.replace(row_legal=found["row"], col_legal=found["col"]))
        policies = {"row": restricted.row, "col": restricted.col}
        gaps = [jm.exploitability(game, policies[x], player=x, solution=exact) for x in OTHER]
        yield float(sum(gaps)), float(np.mean(list(found.values())))

        for side, other in OTHER.items():
            oracle = jm.Experiment(anywhere, jm.QLearning(), policies[other], 0.05, player=side)
            response = jm.train(key, oracle, steps, points=1).policies[side]
            found[side] = found[side] | one_hot[response.argmax(1)]


if __name__ == "__main__":
    for number, (nash_conv, share) in enumerate(double_oracle(jm.make("soccer"))):
        print(f"round {number}: NashConv {nash_conv:.4f}, with {share:.0%} of the actions")
