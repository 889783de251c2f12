"""Results of one sweep on different seeds: taking some of them, and putting two together."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import xarray

from jaxmarl_minimax.results.result import Result


def select_seeds(result: Result, seeds: Sequence[int] | np.ndarray) -> Result:
    """The timings stay those of the whole."""
    if np.array_equal(result.metrics.seed, seeds):
        return result
    places, axis = result.metrics.indexes["seed"].get_indexer(seeds), result.finite.ndim - 1
    return dataclasses.replace(
        result,
        metrics=result.metrics.isel(seed=places),
        finite=result.finite.isel(seed=places),
        policies={name: x.take(places, axis) for name, x in result.policies.items()},
        tables={name: x.take(places, axis) for name, x in result.tables.items()},
    )


def join_seeds(old: Result, new: Result) -> Result:
    """The machine and the time spent compiling are those of `new`."""
    axis = new.finite.ndim - 1

    def joined(
        first: dict[str, np.ndarray], second: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        return {name: np.concatenate([first[name], x], axis) for name, x in second.items()}

    both = [x.metrics.assign(finite=x.finite) for x in (old, new)]
    metrics = xarray.concat(both, "seed", "all", "minimal", compat="override", join="override")
    totals = {
        name: getattr(old.timings, name) + getattr(new.timings, name)
        for name in ("train_seconds", "evaluate_seconds", "updates")
    }
    return dataclasses.replace(
        new,
        metrics=metrics.drop_vars("finite"),
        finite=metrics["finite"],
        policies=joined(old.policies, new.policies),
        tables=joined(old.tables, new.tables),
        timings=dataclasses.replace(new.timings, **totals),
    )
