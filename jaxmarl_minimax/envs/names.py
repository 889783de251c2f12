"""What a game's states and actions are called."""

import collections
from collections.abc import Hashable, Iterable
from typing import TypeVar

Name = TypeVar("Name", bound=Hashable)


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


def distinct(kind: str, names: Iterable[Name]) -> tuple[Name, ...]:
    try:
        names = tuple(names)
        repeats = len(names) - len(set(names))
    except TypeError as error:
        raise ValueError(f"the {kind} must be a list of hashable names: {error}") from error
    if repeats:
        name, count = collections.Counter(names).most_common(1)[0]
        raise ValueError(f"{count} {kind} are called {name!r}")
    return names
