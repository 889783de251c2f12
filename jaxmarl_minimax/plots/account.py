"""An episode, move by move."""

import collections
from typing import NamedTuple

import numpy as np

from jaxmarl_minimax.metrics.rollouts import Episode
from jaxmarl_minimax.plots.presentation import presentation_of

_MOST_AGENTS_NAMED = 12


class Turn(NamedTuple):
    """What one team did at a step.

    Attributes:
        actions: Each agent's, or None for the dead.
        probabilities: What a lone agent drew its action from. A larger team has None.
        reward: The mean over the team's agents.
        total: Of those rewards so far, undiscounted.
    """

    actions: list[int | None]
    probabilities: list[float] | None
    reward: float
    total: float


class Move(NamedTuple):
    state: str
    turns: dict[str, Turn]


class Account:
    """`action_names` has each team's, and `moves` what was done in each state."""

    def __init__(self, episode: Episode) -> None:
        shown = presentation_of(episode.env)
        self.action_names = {k: shown.action_names(k, n) for k, n in episode.choices.items()}
        turns = {team: _turns(episode, team) for team in episode.actions}
        self.moves = [
            Move(shown.state_text(episode.state(step)), {k: x[step] for k, x in turns.items()})
            for step in range(episode.length)
        ]
        moves = f"{episode.length:,} move{'s' * (episode.length > 1)}"
        self.ending = f"{'over' if episode.terminated else 'cut short'} after {moves}"

    def actions_text(self, team: str, turn: Turn) -> str:
        names = ["-" if x is None else self.action_names[team][x] for x in turn.actions]
        if len(names) <= _MOST_AGENTS_NAMED:
            return ", ".join(names)
        return ", ".join(f"{n:,} x {name}" for name, n in collections.Counter(names).most_common())


def likeliest_actions(weights: list[float], taken: list[int | None], most: int) -> list[int]:
    """Up to `most` actions in their own order: those taken, and then the likeliest."""
    ranked = sorted(range(len(weights)), key=lambda x: (x not in taken, -weights[x]))
    return sorted(ranked[:most])


def _turns(episode: Episode, team: str) -> list[Turn]:
    rewards = episode.rewards[team].mean(1, dtype=float) + 0.0  # which makes -0 plain 0
    actions, drawn_from = episode.actions[team], episode.probabilities.get(team)
    known = (actions >= 0) & (actions < episode.choices[team])
    return [
        Turn(
            [int(x) if ok else None for x, ok in zip(actions[t], usable, strict=True)],
            None if drawn_from is None else drawn_from[t].tolist(),
            float(rewards[t]),
            float(total),
        )
        for t, (usable, total) in enumerate(
            zip(episode.alive[team] & known, np.cumsum(rewards), strict=True)
        )
    ]
