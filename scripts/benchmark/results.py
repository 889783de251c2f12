"""Opening, summarising and drawing stored sweeps, beside the plain library call for each."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.stats
import xarray

import jaxmarl_minimax as jm
from jaxmarl_minimax import plots
from jaxmarl_minimax.results.statistics import RESAMPLES
from scripts.benchmark.timing import once, timed

RATES = np.linspace(0.05, 0.5, 40).round(4).tolist()
# Each sweep's seeds and grid.
SWEEPS = {
    "300 seeds": (300, None),
    "100,000 seeds": (100_000, None),
    "1,000 settings of 100 seeds": (
        100,
        {"learner.exploration": RATES, "learner.step_size": RATES[:25]},
    ),
}
POINTS, PEER_RESAMPLES = 11, 200
STATISTICS = {"mean": np.mean, "iqm": lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis)}


def cases(args):
    with tempfile.TemporaryDirectory() as root:
        for sweep, (_, grid) in SWEEPS.items():
            calls = [
                ("`load`", "xarray and NumPy", _load),
                ("`summarize`, mean", "SciPy", functools.partial(_summarize, "mean")),
                ("`summarize`, IQM", "SciPy", functools.partial(_summarize, "iqm")),
                ("`heat_map`", "xarray", _heat_map)
                if grid
                else ("`interval`", "xarray", _interval),
                *([] if grid else [("`to_csv`", "pandas", _to_csv)]),
            ]
            for call, peer, measure in calls:
                labels = {"sweep": sweep, "call": call, "peer": peer}
                yield labels, functools.partial(_row, measure, Path(root, sweep))


def _row(measure, folder):
    ours, theirs = measure(_trained(folder), folder)
    return {"ms": 1e3 * ours, "times the peer's time": ours / theirs}


@functools.cache
def _trained(folder):
    seeds, grid = SWEEPS[folder.name]
    experiment = jm.preset("classic", "matching-pennies")
    return jm.sweep(experiment, seeds, 100, grid=grid, points=POINTS, out=folder, progress=False)


def _load(result, folder):
    def by_peers():
        arrays = [dict(np.load(path)) for path in folder.glob("*.npz")]
        return xarray.load_dataset(folder / "metrics.nc", engine="scipy"), arrays

    loaded, _, seconds = timed(jm.load, folder)
    np.testing.assert_array_equal(loaded.metrics.exploitability, result.metrics.exploitability)
    return seconds, timed(by_peers)[2]


def _summarize(statistic, result, folder):
    """The peer's time is in proportion to its resamples, so it takes fewer and is scaled up."""
    final = result.final.exploitability
    summary, _, seconds = timed(jm.summarize, final, statistic)
    options = {"n_resamples": PEER_RESAMPLES, "batch": 20, "method": "percentile", "rng": 0}
    bootstrap = functools.partial(scipy.stats.bootstrap, axis=-1, **options)
    theirs, peer_seconds = once(bootstrap, (final.values,), STATISTICS[statistic])
    low, high = theirs.confidence_interval
    assert np.all((low <= summary.estimate) & (summary.estimate <= high))
    np.testing.assert_allclose(np.mean(summary.high - summary.low), np.mean(high - low), rtol=0.25)
    return seconds, peer_seconds * RESAMPLES / PEER_RESAMPLES


def _drawn(folder, draw):
    with plots.figure(folder.parent / "figure.png") as figure:
        draw(axes := figure.subplots())
    return axes


def _interval(result, folder):
    curves = result.metrics.exploitability
    axes, _, seconds = timed(_drawn, folder, lambda axes: plots.interval(axes, curves))
    np.testing.assert_allclose(axes.lines[0].get_ydata(), curves.mean("seed"), rtol=1e-3)
    return seconds, timed(_drawn, folder, lambda axes: curves.mean("seed").plot(ax=axes))[2]


def _heat_map(result, folder):
    final = result.final.exploitability
    axes, _, seconds = timed(_drawn, folder, lambda axes: plots.heat_map(axes, final))
    np.testing.assert_allclose(axes.images[0].get_array(), final.mean("seed"), rtol=1e-3)
    return seconds, timed(_drawn, folder, lambda axes: final.mean("seed").plot(ax=axes))[2]


def _to_csv(result, folder):
    """The peer writes one row in ten, and is scaled up."""
    _, seconds = once(result.to_csv, path := folder.parent / "curves.csv")
    table = pd.read_csv(path, dtype={"exploitability": np.float32})
    np.testing.assert_array_equal(
        table.exploitability, result.metrics.exploitability.values.ravel()
    )
    some = table[::10].astype(dict.fromkeys(table.select_dtypes(float), np.float32))
    return seconds, 10 * once(functools.partial(some.to_csv, index=False), path)[1]
