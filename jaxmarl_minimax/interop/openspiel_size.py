"""Refusing an OpenSpiel game that is too large, without first listing a million states."""

import collections
import math
import random
from collections.abc import Hashable

from jaxmarl_minimax.envs.listing import MOST_OUTCOMES, MOST_STATES
from jaxmarl_minimax.interop.openspiel_rules import Key, Rules, State, draw

_EPISODES, _MOVES = 10_000, 16


class TooLargeError(ValueError):
    def __init__(self, excess: str) -> None:
        super().__init__(f"the game is too large to list: it has {excess}")


def check_size(rules: Rules, states: int, branches: int) -> None:
    """`states` and `branches` are lower bounds on S and K."""
    if states > MOST_STATES:
        raise TooLargeError(f"over {MOST_STATES:,} states")
    if math.prod(shape := (states, *rules.shape, branches)) > MOST_OUTCOMES:
        raise TooLargeError(f"over {MOST_OUTCOMES:,} outcomes, with [S, A, B, K] at least {shape}")


def check_sampled_size(rules: Rules, key: Key, branches: int) -> None:
    """Bound the number of states from below, by how rarely random episodes meet.

    Two draws from n states coincide with probability 1 / n or more, whatever their distribution.
    """
    rng = random.Random(0)
    probs, starts = zip(*rules.starts, strict=True)
    states = [state.clone() for state in rng.choices(starts, probs, k=_EPISODES)]
    seen: set[Hashable] = set()
    bound = 0.0
    for _ in range(_MOVES):
        states = [state for state in states if _play_on(rng, state)]
        counts = collections.Counter(map(key, states))
        meetings = sum(math.comb(count, 2) for count in counts.values())
        least = math.comb(len(states), 2) / (meetings + 6 * math.sqrt(meetings) + 20)  # a margin
        bound = bound + least if seen.isdisjoint(counts) else max(bound, least)
        check_size(rules, int(bound), branches)
        seen.update(counts)


def _play_on(rng: random.Random, state: State) -> bool:
    """Make a random joint move in place, and say whether the game goes on."""
    state.apply_actions([rng.choice(state.legal_actions(player)) for player in (0, 1)])
    while state.is_chance_node():
        draws, probs = zip(*state.chance_outcomes(), strict=True)
        state.apply_action(draws[draw(rng, probs)])
    return state.is_simultaneous_node()
