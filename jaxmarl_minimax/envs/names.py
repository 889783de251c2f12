"""What a game's states and actions are called."""

import collections
from collections.abc import Hashable, Iterable
from typing import Protocol, runtime_checkable

import numpy as np


@runtime_checkable
class Frame(Protocol):
    """What is used of a pandas DataFrame."""

    @property
    def index(self) -> Iterable[Hashable]: ...

    @property
    def columns(self) -> Iterable[Hashable]: ...

    def to_numpy(self, dtype: type, /) -> np.ndarray: ...


class Names:
    """The `states`, and the `row` and `col` players' actions, in the order of a game's tables."""

    def __init__(
        self, states: Iterable[Hashable], row: Iterable[Hashable], col: Iterable[Hashable]
    ) -> None:
        self.states = distinct("states", states)
        self.row = distinct("row actions", row)
        self.col = distinct("column actions", col)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.states), len(self.row), len(self.col)

    def __repr__(self) -> str:
        return f"Names([S, A, B]={self.shape})"


def distinct[Name: Hashable](kind: str, names: Iterable[Name]) -> tuple[Name, ...]:
    try:
        names = tuple(names)
        repeats = len(names) - len(set(names))
    except TypeError as error:
        raise ValueError(f"the {kind} must be a list of hashable names: {error}") from error
    if repeats:
        name, count = collections.Counter(names).most_common(1)[0]
        raise ValueError(f"{count} {kind} are called {name!r}")
    return names


def action_names(labels: Iterable[Hashable]) -> list[Hashable]:
    """Tables may leave labels empty or repeat them. Those gain their place, counted from 1."""
    names: dict[Hashable, None] = {}
    for place, label in enumerate(labels, 1):
        name = str(place) if isinstance(label, str) and not label else label
        while name in names:
            name = f"{name} ({place})"
        names[name] = None
    return list(names)
