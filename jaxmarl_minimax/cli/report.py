"""What `train` says of a finished sweep."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli.options import spell

if TYPE_CHECKING:
    from jaxmarl_minimax.sweeps.result import Result

HEADLINES = "exploitability", "value_error"  # each is reported if the experiment measures it


def as_json(result: "Result") -> dict[str, Any]:
    """Means over all runs, and under `grid` those of each grid point."""
    timings = result.timings
    report = {
        "seeds": result.metrics.sizes["seed"],
        "steps": result.settings["steps"],
        **_means(result, ()),
        "updates_per_second": timings.updates_per_second,
        **dataclasses.asdict(timings),
    }
    points = [{"settings": point, **_means(result, index)} for index, point in _points(result)]
    return report | ({"grid": points} if result.grid else {})


def as_table(result: "Result") -> dict[str, str]:
    """A row for each headline metric; or over a grid, a row for each point."""
    timings, lost = result.timings, (~result.finite).sum("seed").values
    columns = {}
    for name in _headlines(result):
        summary = jm.summarize(result.final[name])
        columns[name.replace("_", " ")] = spell_intervals(summary, digits=4)
    if lost.any():
        columns["non-finite seeds"] = [f"{count:,}" for count in lost.flat]
    if result.grid:
        labels = [", ".join(map(spell, point.values())) for _, point in _points(result)]
        rows = zip(labels, *columns.values(), strict=True)
        table = {
            label: "".join(f"{cell:26} " for cell in cells).rstrip()
            for label, *cells in [(", ".join(result.grid), *columns), *rows]
        }
    else:
        table = {name: cell for name, (cell,) in columns.items()}
    return table | {
        "in brackets": "95% bootstrap intervals of the mean over seeds, at the last step",
        "updates a second": f"{timings.updates_per_second:,.0f}",
        "seconds": f"{timings.train_seconds:.1f} training,"
        f" {timings.evaluate_seconds:.1f} evaluating, {timings.compile_seconds:.1f} compiling",
    }


def spell_intervals(summary: Any, digits: int) -> list[str]:
    """Each estimate from `summarize`, with its interval if it has one."""
    figures = (summary[name].values.flat for name in ("estimate", "low", "high"))
    return [
        f"{x:z.{digits}f}" + ("" if math.isnan(low) else f" ({low:z.{digits}f}-{high:z.{digits}f})")
        for x, low, high in zip(*figures, strict=True)
    ]


def _headlines(result: "Result") -> list[str]:
    return [name for name in HEADLINES if name in result.metrics]


def _points(result: "Result") -> Iterator[tuple[tuple[int, ...], dict[str, Any]]]:
    """Each grid point's index and labels. Without a grid there is one point."""
    grid = result.grid
    for index in itertools.product(*(range(len(labels)) for labels in grid.values())):
        yield index, {path: grid[path][i] for path, i in zip(grid, index, strict=True)}


def _means(result: "Result", index: tuple[int, ...]) -> dict[str, Any]:
    last = {name: result.metrics[name].values[index][..., -1] for name in _headlines(result)}
    means = {name: float(values.mean(dtype=float)) for name, values in last.items()}
    finite = {name: mean if math.isfinite(mean) else None for name, mean in means.items()}
    return finite | {"non_finite_seeds": int((~result.finite.values[index]).sum())}
