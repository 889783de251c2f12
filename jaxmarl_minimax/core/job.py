"""All that the sweep engine knows of an experiment."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from jax import Array
from jaxtyping import Int, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.schedules import Clock

DEFAULT_POINTS = 21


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


def check_experiment(experiment: object) -> None:
    if not hasattr(experiment, "advance"):
        kind = type(experiment).__name__
        raise ValueError(f"experiment must be an Experiment(game, learner), not a {kind}")


def evaluation_steps(steps: int, points: int | Sequence[int]) -> Int[np.ndarray, "P"]:
    """The distinct steps at which to evaluate, in order. The last is always `steps`."""
    if checks.is_traced(steps):
        raise ValueError("steps must be static: use jax.jit(train, static_argnames='steps')")
    checks.check_count("steps", steps)
    chosen = checks.real_array("points", points)
    if chosen.ndim == 0:
        checks.check_count("points", points)
        chosen = np.linspace(steps, 0, min(int(chosen), steps + 1)).round()
    else:
        valid = (chosen >= 0) & (chosen <= steps) & (chosen % 1 == 0)
        checks.check_each("points", chosen, valid, f"it must be a step from 0 to {steps}")
    return np.union1d(chosen, [steps]).astype(np.int32)
