"""Littman's soccer: "Markov games as a framework for multi-agent reinforcement learning", 1994."""

import numpy as np
from jaxtyping import ArrayLike, Int

from jaxmarl_minimax import checks
from jaxmarl_minimax.envs.markov_game import MarkovGame

MOVES = {"N": (-1, 0), "S": (1, 0), "E": (0, 1), "W": (0, -1), "stand": (0, 0)}
MOST_CELLS = 700  # just under a million states


def soccer(rows: int = 4, cols: int = 5, discount: ArrayLike = 0.9) -> MarkovGame:
    """A, the row player, scores on the left; B scores on the right. The moves go in random order.

    States are ordered by A's cell, then B's, then who has the ball, A first; cells are numbered
    row by row from the top left. Actions are N, S, E, W and stand.
    """
    checks.check_count("rows", rows, 1, MOST_CELLS)
    checks.check_count("cols", cols, 2, MOST_CELLS)
    cells = rows * cols
    checks.check_count("rows * cols", cells, 2, MOST_CELLS)

    def state(a: ArrayLike, b: ArrayLike, holder: ArrayLike) -> Int[np.ndarray, "..."]:
        return np.asarray((a * (cells - 1) + b - np.greater(b, a)) * 2 + holder)

    row, col = np.divmod(np.arange(cells)[:, None], cols)
    down, right = np.transpose(list(MOVES.values()))
    row, col = row + down, col + right
    on_pitch = (row >= 0) & (row < rows) & (col >= 0) & (col < cols)
    destination = np.where(on_pitch, row * cols + col, np.arange(cells)[:, None])
    in_goal_mouth = np.isin(row, goal_rows(rows))
    scores = in_goal_mouth & (col == -1), in_goal_mouth & (col == cols)

    a, b, carrier = positions(cells)
    actions = np.arange(len(MOVES))[:, None], np.arange(len(MOVES))
    rewards, successors = [], []
    for order in ((0, 1), (1, 0)):
        cell, holder = [a[:, None, None], b[:, None, None]], carrier[:, None, None]
        reward = np.zeros((len(a), len(MOVES), len(MOVES)), np.int8)
        for mover in order:
            move = cell[mover], actions[mover]
            reward[(reward == 0) & (holder == mover) & scores[mover][move]] = 1 - 2 * mover
            blocked = destination[move] == cell[1 - mover]
            holder = np.where(blocked, 1 - mover, holder)
            cell[mover] = np.where(blocked, cell[mover], destination[move])
        rewards.append(reward)
        successors.append(state(cell[0], cell[1], holder).astype(np.int32))

    b_start = (rows // 2) * cols + cols // 4
    initial = np.zeros(len(a))
    initial[state(cells - 1 - b_start, b_start, np.arange(2))] = 0.5
    reward = np.stack(rewards, -1)
    prob = np.full(reward.shape, 0.5, np.float32)
    return MarkovGame(
        reward, np.stack(successors, -1), prob, reward != 0, initial=initial, discount=discount
    )


def positions(cells: int) -> tuple[Int[np.ndarray, "S"], ...]:
    """Each state's cell of A, cell of B, and who has the ball: 0 for A."""
    return np.nonzero(np.dstack([~np.eye(cells, dtype=bool)] * 2))


def goal_rows(rows: int) -> range:
    return range(rows // 4, rows - rows // 4)
