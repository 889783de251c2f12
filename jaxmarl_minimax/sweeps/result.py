"""What a sweep returns."""

import dataclasses
import importlib.metadata
import platform
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray


@dataclasses.dataclass
class Timings:
    """Wall time. Solving the game counts as evaluation."""

    compile_seconds: float
    train_seconds: float
    evaluate_seconds: float
    updates: int

    @property
    def updates_per_second(self) -> float:
        return self.updates / self.train_seconds


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """A finished sweep.

    Attributes:
        metrics: Learning curves over `(seed, step)`.
        policies: The final policies: `row` as `[seed, S, A]` and `col` as `[seed, S, B]`.
        settings: Every setting, by its path. Large tables appear as digests.
        timings: Where the time went.
        machine: The hardware and package versions that it ran on.
    """

    metrics: xarray.Dataset
    policies: dict[str, np.ndarray] = dataclasses.field(repr=False)
    settings: dict[str, Any] = dataclasses.field(repr=False)
    timings: Timings
    machine: dict[str, Any]

    @property
    def final(self) -> xarray.Dataset:
        """The metrics at the last step."""
        return self.metrics.isel(step=-1)


def describe_machine(workers: Sequence[Any]) -> dict[str, Any]:
    packages = "jaxmarl-minimax", "jax", "jaxlib", "numpy"
    return {
        "device": workers[0].device_kind,
        "workers": len(workers),
        "platform": platform.platform(),
        "python": platform.python_version(),
        **{name: _version(name) for name in packages},
    }


def _version(package: str) -> str | None:
    """None where the package runs from its source folder, without being installed."""
    return next((found.version for found in importlib.metadata.distributions(name=package)), None)
