"""How an environment was made, so that a sweep can make it again with other options."""

from collections.abc import Callable

from jaxtyping import PyTree

from jaxmarl_minimax.core.pytree import frozen, untraced


@frozen
class Recipe:
    """An environment's name and all its options. Each is then a setting, such as `env.rows`."""

    name: str
    options: dict[str, object]
    builder: Callable[..., PyTree] = untraced(repr=False)

    def build(self, **changes: object) -> PyTree:
        return self.builder(**self.options | changes)
