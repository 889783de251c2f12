"""What `train` and `evaluate` say of a sweep's scores, which run over `(*grid, seed)`."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli.options import format_setting

if TYPE_CHECKING:
    from xarray import DataArray, Dataset

    from jaxmarl_minimax.results.result import Timings

# The first of these groups that the scores have in full is reported.
_HEADLINES = [
    ("exploitability", "value_error"),
    ("exploitability", "win", "loss"),
    ("clean", "distance", "spacing_cv"),
    ("value", "win", "loss"),
    ("against_random", "value"),
    ("return",),
]


def headlines(scores: "Dataset") -> tuple[str, ...]:
    return next((names for names in _HEADLINES if set(names) <= set(scores)), ())


def scores_as_json(
    scores: "Dataset", finite: "DataArray", yardsticks: "Dataset | None"
) -> dict[str, Any]:
    """Means over all runs, and under `grid` those of each grid point."""
    scores = scores.where(finite)  # a failed run's policy may still get a finite score

    def at(point: dict[str, Any]) -> dict[str, Any]:
        report = _means(scores.sel(point)) | {"non_finite_seeds": int((~finite.sel(point)).sum())}
        if yardsticks is not None:
            here = yardsticks.sel({k: x for k, x in point.items() if k in yardsticks.dims})
            report["yardsticks"] = {x: _means(here.sel(policy=x)) for x in here.policy.values}
        return report

    points = [{"settings": point, **at(point)} for point in _points(finite) if point]
    return {"seeds": finite.sizes["seed"], **at({})} | ({"grid": points} if points else {})


def scores_as_table(
    scores: "Dataset", finite: "DataArray", yardsticks: "Dataset | None"
) -> dict[str, str]:
    """A column for each headline score, and a row for each grid point and yardstick."""
    names, lost = headlines(scores), (~finite).sum("seed").values
    scores = scores.where(finite)  # a failed run's policy may still get a finite score
    columns = {name: spell_intervals(jm.summarize(scores[name]), digits=4) for name in names}
    if lost.any():
        columns["non-finite seeds"] = [f"{count:,}" for count in lost.flat]
    labels = [_label(point) or "learner" for point in _points(finite)]
    rows = [(", ".join(map(str, finite.dims[:-1])), *columns)]
    rows += zip(labels, *columns.values(), strict=True)
    if yardsticks is not None:
        for point, policy in itertools.product(_points(yardsticks[names[0]]), yardsticks.policy):
            means = _means(yardsticks.sel(point).sel(policy=policy))
            label = f"{policy.item()} {_label(point)}".rstrip()
            rows.append((label, *(_spell_figure(means[name], 4) for name in names)))
    table = {label: "".join(f"{cell:26} " for cell in cells).rstrip() for label, *cells in rows}
    if finite.sizes["seed"] > 1:
        table["in brackets"] = "95% bootstrap intervals of the mean over seeds"
    return table


def timings_as_json(timings: "Timings") -> dict[str, Any]:
    return {"updates_per_second": timings.updates_per_second, **dataclasses.asdict(timings)}


def timings_as_table(timings: "Timings") -> dict[str, str]:
    return {
        "updates a second": f"{timings.updates_per_second:,.0f}",
        "seconds": f"{timings.train_seconds:.1f} training,"
        f" {timings.evaluate_seconds:.1f} evaluating, {timings.compile_seconds:.1f} compiling",
    }


def spell_intervals(summary: Any, digits: int) -> list[str]:
    """Each estimate from `summarize`, with its interval, or with how many seeds spoil it."""
    figures = (summary[name].values.flat for name in ("estimate", "low", "high", "non_finite"))
    return [
        _spell_figure(x, digits)
        + ("" if math.isnan(low) else f" ({low:z.{digits}f} to {high:z.{digits}f})")
        + (f" ({lost:,} not finite)" if lost else "")
        for x, low, high, lost in zip(*figures, strict=True)
    ]


def _spell_figure(figure: float, digits: int) -> str:
    return f"{figure:z.{digits}f}" if math.isfinite(figure) else "none"


def _points(scores: "DataArray") -> Iterator[dict[str, Any]]:
    """The labels of each point along all axes but the last. With no others, there is one point."""
    from jaxmarl_minimax.results.settings import grid_points

    return grid_points({str(path): scores[path].values.tolist() for path in scores.dims[:-1]})


def _label(point: dict[str, Any]) -> str:
    return ", ".join(map(format_setting, point.values()))


def _means(scores: "Dataset") -> dict[str, Any]:
    return {name: float(scores[name].values.mean(dtype=float)) for name in headlines(scores)}
