"""Estimates over seeds, with bootstrap intervals. A failed run is never averaged away."""

import functools
from collections.abc import Callable

import numpy as np
import xarray
from jaxtyping import Float

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.results.failures import mask_failures

Statistic = Callable[..., np.ndarray]  # of the values, along `axis`


def _interquartile_mean(values: np.ndarray, axis: int) -> np.ndarray:
    import scipy.stats  # which takes longer than a short run trains

    return scipy.stats.trim_mean(values, 0.25, axis)


STATISTICS: dict[str, Statistic] = {
    "mean": np.mean,
    "median": np.median,
    "iqm": _interquartile_mean,
}
RESAMPLES = 2000
LARGEST_RESAMPLE = 2048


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
    seeds = values.sizes["seed"]
    # Every entry uses the same draws, so a result does not depend on what is summarised with it.
    draws = np.random.default_rng(0).integers(seeds, size=(RESAMPLES, min(seeds, LARGEST_RESAMPLE)))
    figures = xarray.apply_ufunc(
        functools.partial(_figures, STATISTICS[statistic], draws, _levels(confidence, seeds)),
        mask_failures(values),
        input_core_dims=[["seed"]],
        output_core_dims=[[]] * 4,
        vectorize=True,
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
    statistic: Statistic,
    draws: np.ndarray,
    levels: Float[np.ndarray, "2"],
    values: Float[np.ndarray, "N"],
) -> tuple[float, float, float, int]:
    if non_finite := int(np.count_nonzero(~np.isfinite(values))):
        return np.nan, np.nan, np.nan, non_finite
    values = values.astype(float)
    estimate = float(statistic(values, axis=0))
    if len(values) == 1:
        return estimate, np.nan, np.nan, 0
    if statistic is np.median and len(values) > LARGEST_RESAMPLE:
        return estimate, *_median_interval(values, levels), 0
    ends = np.quantile(statistic(values[draws], axis=1), levels)
    # Resamples of m seeds out of n spread more widely, by the root of n / m.
    low, high = estimate + (ends - estimate) * np.sqrt(draws.shape[1] / len(values))
    return estimate, low, high, 0


def _median_interval(
    values: Float[np.ndarray, "N"], levels: Float[np.ndarray, "2"]
) -> tuple[float, float]:
    """Without resampling: the rank of a resample's median has a beta distribution.

    Rescaling smaller resamples would be wrong for a metric with few distinct values.
    """
    import scipy.special

    middle = (len(values) + 1) / 2
    ranks = scipy.special.betaincinv(middle, middle, levels)
    low, high = np.quantile(values, ranks, method="inverted_cdf")
    return low, high


def _check_seeds(*metrics: object) -> None:
    if not all(isinstance(x, xarray.DataArray) and x.sizes.get("seed") for x in metrics):
        raise ValueError(
            "expected one metric with a seed axis, such as result.final.exploitability"
        )
