"""Markov games on which solvers go wrong. The tests draw on them too."""

import numpy as np

import jaxmarl_minimax as jm

_MOVES = {"N": (-1, 0), "S": (1, 0), "E": (0, 1), "W": (0, -1), "stand": (0, 0)}


def corridor(prizes, discount=0.9):
    """Every move leads one state on, and pays that state's prize if the two coins match."""

    def outcomes(state, a, b):
        return [(1, prizes[state] * (a == b), state + 1 if state + 1 < len(prizes) else None)]

    return jm.MarkovGame.from_rules(0, outcomes, "HT", "HT", discount=discount)


def slippery_pursuit(side, slip=0.2, timed=False):
    """At discount 1, the row player wins by a catch and loses if the other reaches a far corner.

    If `timed`, there is no escape and each step costs 1.
    """

    def moved(cell, action):
        after = tuple(np.clip(np.add(cell, _MOVES[action]), 0, side - 1).tolist())
        return [(1 - slip, after), (slip, cell)]

    moves = {(cell, x): moved(cell, x) for cell in np.ndindex(side, side) for x in _MOVES}

    def outcomes(cells, a, b):
        for p, pursuer in moves[cells[0], a]:
            for q, evader in moves[cells[1], b]:
                caught = pursuer == evader or (evader, pursuer) == cells
                escaped = not timed and evader in [(0, side - 1), (side - 1, 0)]
                reward = -1 if timed else caught or -escaped
                yield p * q, reward, None if caught or escaped else (pursuer, evader)

    start = (side // 2, side // 2), (0, 0)
    return jm.MarkovGame.from_rules(start, outcomes, _MOVES, _MOVES, discount=1)


def stalling_game(seed, running=0.0):
    """Five states at discount 1, rich in ties and loops. `running` of the moves pay as they go."""
    rng, shape = np.random.default_rng(seed), (5, 3, 3, 2) if seed % 2 else (5, 2, 2, 1)
    terminal = rng.random(shape) < rng.choice([0.1, 0.3, 0.5])
    reward = rng.integers(-1, 2, shape) * (terminal | (rng.random(shape) < running))
    successor, prob = rng.integers(5, size=shape), np.ones(shape) / shape[-1]
    return jm.MarkovGame(reward, successor, prob, terminal, discount=1)


def with_forbidden_actions(game, penalty):
    """Each player gains a first action: a copy of its old first one, at a cost of `penalty`."""
    tables = {
        name: np.pad(getattr(game, name), ((0, 0), (1, 0), (1, 0), (0, 0)), "edge")
        for name in ("reward", "successor", "prob", "terminal")
    }
    tables["reward"] = tables["reward"].astype(float)
    tables["reward"][:, 0] -= penalty
    tables["reward"][:, :, 0] += penalty
    masks = {
        x: np.pad(getattr(game, x), ((0, 0), (1, 0)), "edge") for x in ("row_legal", "col_legal")
    }
    return game.replace(**tables, **masks)


def with_lottery(game, chance):
    """The same values at discount 1, with each final reward of 1 or -1 paid as a rare prize.

    Four states are added: a lottery for each side, and then its prize. `game` must have K = 1.
    """
    states, rows, cols, _ = game.reward.shape
    reward, terminal, successor = map(np.asarray, (game.reward, game.terminal, game.successor))
    masks = np.asarray(game.row_legal), np.asarray(game.col_legal)

    def outcomes(state, a, b):
        if state >= states + 2:
            return [(1, (1 if state == states + 2 else -1) / chance, None)]
        if state >= states:
            return [(chance, 0, state + 2), (1 - chance, 0, None)]
        move = state, a, b, 0
        end = {1: states, -1: states + 1, 0: None}[reward[move]]
        return [(1, 0, end if terminal[move] else int(successor[move]))]

    def legal(state):
        return [np.flatnonzero(mask[state]) if state < states else [0] for mask in masks]

    start = dict(enumerate(np.pad(game.initial, (0, 4)).tolist()))
    return jm.MarkovGame.from_rules(
        start, outcomes, range(rows), range(cols), legal=legal, discount=1
    )
