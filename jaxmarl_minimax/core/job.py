"""All that the sweep engine knows of an experiment, and when a run is evaluated."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

import numpy as np
from jax import Array
from jaxtyping import Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.schedules import Clock

DEFAULT_EVALUATIONS = 21


class Job(Protocol):
    """A pytree of settings whose methods are pure, and describe one seed."""

    @property
    def updates_per_step(self) -> float:
        """How many learners each step updates, on average."""

    @property
    def axes(self) -> Mapping[str, tuple[str, ...]]:
        """Names for the axes of some of the metrics that are not scalars."""

    @property
    def may_be_nan(self) -> Collection[str]:
        """The metrics that a sound run may lack, such as a mean over no episodes."""

    @property
    def team(self) -> str:
        """The name of the player that the learner is."""

    def prepare(self) -> PyTree:
        """The context: whatever all seeds share and is worth computing once."""

    def init(
        self, context: PyTree, key: Key[Array, ""], start: dict[str, Array] | None = None
    ) -> PyTree:
        """A run before its first step: a pytree of arrays, with any keys held as `key_data`.

        `start` is an earlier run's `policies` and `tables`. A misfit raises `ValueError`.
        """

    def check_start(self, start: dict[str, np.ndarray]) -> None:
        """Raise `ValueError` for what only the values of `start` can show to be wrong."""

    def advance(self, context: PyTree, run: PyTree, clock: Clock, stop: Int[Array, ""]) -> PyTree:
        """The run at step `stop`."""

    def evaluate(self, context: PyTree, run: PyTree) -> tuple[PyTree, dict[str, Array]]:
        """The run, which may note something for its next evaluation, and its metrics."""

    def policies(self, run: PyTree) -> dict[str, Array]:
        """What is kept of every finished run."""

    def tables(self, run: PyTree) -> dict[str, Array]:
        """What a warm start needs beyond `policies`."""

    def policy(self, policies: Mapping[str, np.ndarray], player: str | None = None) -> PyTree:
        """A player's policy, from what one run kept. By default the learner's."""


def check_experiment(experiment: object) -> None:
    if not hasattr(experiment, "advance"):
        kind = type(experiment).__name__
        raise ValueError(f"experiment must be an Experiment(game, learner), not a {kind}")


def evaluation_steps(steps: int, points: int | Sequence[int]) -> Int[np.ndarray, "evaluations"]:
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
