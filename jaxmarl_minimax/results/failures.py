"""Failed runs: finding them, keeping them in sight of every average, and reporting them.

A diverged run may still have finite scores, such as those of an argmax over NaN. So the curves
carry a coordinate that marks it, which follows a metric through any selection.
"""

import sys
from collections.abc import Collection, Mapping

import numpy as np
import xarray
from jaxtyping import Bool, Int, Shaped

from jaxmarl_minimax.results.labels import Label

FAILED = "run_failed"
_MOST_NAMED = 3


def find_failures(
    curves: Mapping[str, Shaped[np.ndarray, "row seed step ..."]],
    policies: Mapping[str, Shaped[np.ndarray, "row seed ..."]],
    may_be_nan: Collection[str],
    shape: tuple[int, int, int],
) -> Bool[np.ndarray, "row seed step"]:
    """The evaluations at which a run's metrics, or its final policies, are not finite."""
    failed = np.zeros(shape, bool)
    for name, curve in curves.items():
        if name in may_be_nan or not (broken := ~np.isfinite(curve)).any():
            continue
        broken = broken.any(tuple(range(3, curve.ndim)))
        # A metric may be undefined until there is data, as a mean over no steps is.
        defined = np.logical_or.accumulate(~broken, axis=2)
        failed |= broken & (defined | ~defined[..., -1:])
    for policy in policies.values():
        failed[..., -1] |= ~np.isfinite(policy).all(tuple(range(2, policy.ndim)))
    return failed


def mask_failures[Scores: (xarray.DataArray, xarray.Dataset)](scores: Scores) -> Scores:
    """NaN wherever a score is not finite or its run has failed, so that no statistic hides it."""
    masked = (1.0 * scores).where(np.isfinite(scores))  # booleans cannot hold NaN
    if FAILED not in scores.coords:
        return masked
    return masked.where(scores[FAILED] != 1).drop_vars(FAILED)


def list_failures(metrics: xarray.Dataset) -> list[dict[str, Label]]:
    """The grid point and seed of each run that failed at any evaluation."""
    failed = metrics[FAILED].any("step")
    return _labels(failed, np.argwhere(failed.values))


def warn_of_failures(metrics: xarray.Dataset) -> None:
    """Printed, since `warnings` would stay silent the second time that a line of code met them."""
    failed = metrics[FAILED].any("step")
    if not (count := int(failed.sum())):
        return
    first = _labels(failed, np.argwhere(failed.values)[:_MOST_NAMED])
    runs = "; ".join(", ".join(f"{path}={x!r}" for path, x in run.items()) for run in first)
    if count > _MOST_NAMED:
        runs += f"; and {count - _MOST_NAMED:,} more"
    recovered = count - int(metrics[FAILED].isel(step=-1).sum())
    message = (
        f"warning: {count:,} of {failed.size:,} runs failed, with NaN or infinity in a score or"
        f" policy{f' ({recovered:,} only before the last step)' if recovered else ''}: {runs}."
        " result.failed_runs lists them. jm.summarize counts them, but xarray's mean skips NaN"
    )
    # The names may come from somebody else's folder, and a terminal acts on control characters.
    print("".join(filter(str.isprintable, message)), file=sys.stderr)


def _labels(runs: xarray.DataArray, places: Int[np.ndarray, "run axis"]) -> list[dict[str, Label]]:
    axes = {str(path): runs[path].values.tolist() for path in runs.dims}
    return [
        {path: labels[i] for (path, labels), i in zip(axes.items(), place, strict=True)}
        for place in places
    ]
