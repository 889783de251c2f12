"""Listing the states that a game's rules can reach, into tables."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from jaxtyping import ArrayLike

from jaxmarl_minimax.envs.markov_game import MarkovGame

State = TypeVar("State", bound=Hashable)


def list_states(
    starts: Sequence[State],
    legal: Callable[[State], tuple[Iterable[int], Iterable[int]]],
    outcomes: Callable[[State, int, int], Iterable[tuple[float, float, State | None]]],
    discount: ArrayLike,
) -> MarkovGame:
    """Number the states in the order they are reached, from `starts`, which are equally likely.

    `outcomes` gives (probability, reward, next state), where None is the end of the game.
    """
    states, numbers = list(starts), {state: i for i, state in enumerate(starts)}
    places, entries = [], []
    for number, state in enumerate(states):
        for a, b in itertools.product(*legal(state)):
            for k, (prob, reward, following) in enumerate(outcomes(state, a, b)):
                if following is not None and following not in numbers:
                    numbers[following] = len(states)
                    states.append(following)
                places.append((number, a, b, k))
                entries.append((prob, reward, -1 if following is None else numbers[following]))

    index = np.transpose(places)
    tables = np.zeros((*index.max(1) + 1, 3))
    tables[*index] = entries
    prob, reward, successor = np.moveaxis(tables, -1, 0)
    initial = (np.arange(len(states)) < len(starts)) / len(starts)
    masks = prob.any((2, 3)), prob.any((1, 3))
    return MarkovGame(reward, successor.clip(0), prob, successor < 0, *masks, initial, discount)
