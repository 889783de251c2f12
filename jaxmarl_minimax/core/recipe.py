"""How an environment was made, so that a sweep can make it again with other options."""

import dataclasses
from collections.abc import Callable

from jaxtyping import PyTree

from jaxmarl_minimax.core.pytree import untraced


@dataclasses.dataclass(frozen=True)
class Recipe:
    """An environment's name and all its options. Each is then a setting, such as `env.rows`."""

    name: str
    options: dict[str, object]
    builder: Callable[..., PyTree] = untraced(compare=False, repr=False)

    def build(self, **changes: object) -> PyTree:
        return self.builder(**self.options | changes)
