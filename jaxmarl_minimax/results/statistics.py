"""Estimates over seeds, with bootstrap intervals. A failed run is never averaged away."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import xarray
from jaxtyping import Float, Shaped

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.results.failures import mask_failures

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Each is a trimmed mean. Of n sorted values, it drops this many at each end.
STATISTICS: dict[str, Callable[[int], int]] = {
    "mean": lambda n: 0,
    "median": lambda n: (n - 1) // 2,
    "iqm": lambda n: n // 4,
}
RESAMPLES = 2000
LARGEST_RESAMPLE = 2048
_NUMBERS_AT_ONCE = 2**21


def summarize(
    values: xarray.DataArray, statistic: str = "mean", *, confidence: float = 0.95
) -> xarray.Dataset:
    """A statistic over seeds, with its bootstrap confidence interval.

    The interval is the expanded percentile bootstrap's, from 2,000 resamples that repeat exactly.
    With n seeds, t Student's quantile for the confidence, and Phi the normal distribution function,
    it ends at these quantiles of the resamples:

        Phi(-sqrt(n / (n - 1)) t)  and  Phi(sqrt(n / (n - 1)) t)

    It never reaches beyond the lowest and highest seed, so 95% takes at least six seeds.

    Args:
        values: A metric, such as `result.final.exploitability`.
        statistic: `"mean"`, `"median"`, or `"iqm"`: the mean of the middle half.
        confidence: The level of the expanded percentile bootstrap interval.

    Returns:
        Over the other axes: the `estimate`, its interval from `low` to `high`, and `non_finite`,
        the seeds whose value is not finite or whose run has failed. Where there are any, the other
        three are NaN. One seed gives no interval.

    Example:
        >>> import xarray, jaxmarl_minimax as jm
        >>> scores = xarray.DataArray([1.0, 2.0, 3.0, 100.0], dims="seed")
        >>> jm.summarize(scores, "iqm").estimate.item()
        2.5

    References:
        - Hesterberg, "What teachers should know about the bootstrap", 2015.
        - Agarwal et al., "Deep reinforcement learning at the edge of the statistical precipice",
          2021.
    """
    _check_seeds(values)
    checks.check_choice("statistic", statistic, STATISTICS)
    checks.check_number("confidence", confidence, 0, 1, above=True)
    figures = xarray.apply_ufunc(
        functools.partial(_figures, statistic, _levels(confidence, values.sizes["seed"])),
        mask_failures(values),
        input_core_dims=[["seed"]],
        output_core_dims=[[]] * 4,
    )
    return xarray.Dataset(
        dict(zip(("estimate", "low", "high", "non_finite"), figures, strict=True))
    )


def compare(
    first: xarray.DataArray,
    second: xarray.DataArray,
    statistic: str = "mean",
    *,
    confidence: float = 0.95,
) -> xarray.Dataset:
    """A paired comparison: `summarize` of `first - second`, seed by seed.

    Pairing removes the luck that two settings share through their seeds. Intervals are not
    corrected for making many comparisons.

    Args:
        first: A metric, such as `result.final.exploitability` at one grid point.
        second: Another, on the same seeds and steps.
        statistic: As for `summarize`.
        confidence: As for `summarize`.

    Returns:
        What `summarize` does, and `first_lower`: the share of seeds in which `first` is the lower,
        with a tie as half.

    Example:
        >>> import xarray, jaxmarl_minimax as jm
        >>> first = xarray.DataArray([1.0, 2.0, 3.0, 4.0], {"seed": range(4)})
        >>> difference = jm.compare(first, first + [1, 1, 1, -1])
        >>> difference.estimate.item(), difference.first_lower.item()
        (-0.5, 0.75)
    """
    _check_seeds(first, second)
    try:
        first, second = xarray.align(
            first.sortby(first.seed), second.sortby(second.seed), join="exact"
        )
    except ValueError as error:
        raise ValueError(
            "a paired comparison needs the same seeds and steps on both sides"
        ) from error
    difference = mask_failures(first).astype(float) - mask_failures(second)
    summary = summarize(difference, statistic, confidence=confidence)
    lower = ((difference < 0) + 0.5 * (difference == 0)).mean("seed")
    return summary.assign(first_lower=lower.where(summary.non_finite == 0))


def _levels(confidence: float, seeds: int) -> Float[np.ndarray, "2"]:
    """The quantiles of the bootstrap distribution at which the interval ends.

    The plain percentile interval is too narrow for few seeds, as a normal interval is beside
    Student's. The expanded percentile interval moves its quantiles out by that ratio.
    """
    if seeds == 1:
        return np.full(2, np.nan)
    import scipy.special  # which commands that report no interval need not wait for

    freedom = seeds - 1
    reach = np.sqrt(seeds / freedom) * scipy.special.stdtrit(freedom, (1 + confidence) / 2)
    return scipy.special.ndtr([-reach, reach])


def _figures(
    statistic: str, levels: Float[np.ndarray, "2"], values: Shaped[np.ndarray, "*entries N"]
) -> tuple[np.ndarray, ...]:
    """The estimate, the interval's two ends, and the number of values that are not finite."""
    *shape, seeds = values.shape
    non_finite = seeds - np.isfinite(values).sum(-1)
    rows, usable = values.reshape(-1, seeds), np.flatnonzero(non_finite == 0)
    figures, at_once = (
        np.full((3, len(rows)), np.nan),
        _NUMBERS_AT_ONCE // max(seeds, RESAMPLES) + 1,
    )
    for first in range(0, len(usable), at_once):
        chosen = usable[first : first + at_once]
        ordered = np.sort(rows[chosen].astype(float))
        figures[0, chosen] = estimate = _trimmed(statistic, ordered).mean(-1)
        if statistic == "median" and seeds > LARGEST_RESAMPLE:
            figures[1:, chosen] = _median_interval(ordered, levels)
        elif seeds > 1:
            errors = _resampler(statistic, seeds) @ (ordered - estimate[:, None]).T
            # Resamples of m seeds out of n spread more widely, by the root of n / m.
            narrowing = np.sqrt(min(LARGEST_RESAMPLE / seeds, 1))
            figures[1:, chosen] = estimate + narrowing * np.quantile(np.sort(errors.T), levels, -1)
    return *figures.reshape(3, *shape), non_finite


def _trimmed(
    statistic: str, ordered: Shaped[np.ndarray, "rows N"]
) -> Shaped[np.ndarray, "rows kept"]:
    dropped = STATISTICS[statistic](length := ordered.shape[-1])
    return ordered[:, dropped : length - dropped]


@functools.lru_cache(maxsize=1)  # a figure asks for the same one for each of its lines
def _resampler(statistic: str, seeds: int) -> "csr_array":
    """The matrix that takes sorted values to the statistic of each bootstrap resample.

    A resample draws ranks, so which of its draws are trimmed does not depend on the values. Every
    entry gets the same draws, so a result does not depend on what is summarised with it.
    """
    from scipy.sparse import csr_array

    shape = RESAMPLES, min(seeds, LARGEST_RESAMPLE)
    ranks = np.random.default_rng(0).integers(seeds, size=shape, dtype=np.int32)
    kept = _trimmed(statistic, np.sort(ranks))
    weights, starts = (
        np.full(kept.size, 1 / kept.shape[1]),
        np.arange(RESAMPLES + 1) * kept.shape[1],
    )
    return csr_array((weights, kept.ravel(), starts), (RESAMPLES, seeds))


def _median_interval(
    values: Float[np.ndarray, "rows N"], levels: Float[np.ndarray, "2"]
) -> Float[np.ndarray, "2 rows"]:
    """Without resampling: the rank of a resample's median has a beta distribution.

    Rescaling smaller resamples would be wrong for a metric with few distinct values.
    """
    import scipy.special

    middle = (values.shape[1] + 1) / 2
    ranks = scipy.special.betaincinv(middle, middle, levels)
    return np.quantile(values, ranks, -1, method="inverted_cdf")


def _check_seeds(*metrics: object) -> None:
    if not all(isinstance(x, xarray.DataArray) and x.sizes.get("seed") for x in metrics):
        raise ValueError(
            "expected one metric with a seed axis, such as result.final.exploitability"
        )
