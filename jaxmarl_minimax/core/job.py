"""All that the sweep engine knows of an experiment."""

from typing import Any, Protocol

from jax import Array
from jaxtyping import Int, Key

from jaxmarl_minimax.core.schedules import Clock


class Job(Protocol):
    """A pytree of settings whose methods are pure, and describe one seed."""

    @property
    def updates_per_step(self) -> int:
        """How many learners each step updates."""

    @property
    def axes(self) -> dict[str, tuple[str, ...]]:
        """Names for the axes of those metrics that are not scalars."""

    def prepare(self) -> Any:
        """The context: whatever all seeds share and is worth computing once."""

    def init(self, context: Any, key: Key[Array, ""]) -> Any:
        """A run before its first step: a pytree of arrays, with any keys held as `key_data`."""

    def advance(self, context: Any, run: Any, clock: Clock, stop: Int[Array, ""]) -> Any:
        """The run at step `stop`."""

    def evaluate(self, context: Any, run: Any) -> tuple[Any, dict[str, Array]]:
        """The run, which may note something for its next evaluation, and its metrics."""

    def policies(self, run: Any) -> dict[str, Array]:
        """What is kept of a finished run."""
