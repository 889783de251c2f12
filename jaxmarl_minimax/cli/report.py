"""What `train` and `evaluate` say of a sweep's scores, whatever those are called."""

import dataclasses
import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli.options import format_setting
from jaxmarl_minimax.cli.output import print_columns

if TYPE_CHECKING:
    from xarray import Dataset

    from jaxmarl_minimax.results.labels import Label
    from jaxmarl_minimax.results.result import Result, Timings

# The JSON's own keys. A metric with one of these names appears only under `metrics`.
_RESERVED = {
    *("metrics", "seeds", "steps", "grid", "settings", "non_finite_seeds", "yardsticks"),
    *("by_seed", "win_and_loss", "updates", "updates_per_second", "agent_steps_per_second"),
    *("compile_seconds", "train_seconds", "evaluate_seconds"),
}
_DIGITS, _TERMINAL = 4, (120, 24)

Column = list[str]  # a heading, and then the cells


@dataclasses.dataclass(frozen=True)
class Report:
    """`scores` run over the `result`'s `(*grid, seed)`, and each baseline's over some of those."""

    result: "Result"
    scores: "Dataset"
    baselines: Mapping[str, "Dataset"]

    @property
    def names(self) -> list[str]:
        """Of the scalar scores."""
        return [str(name) for name, x in self.scores.items() if x.ndim == self.result.finite.ndim]

    def as_json(self, names: Sequence[str]) -> dict[str, object]:
        """Means over all runs, and under `grid` those of each grid point."""
        scores, finite, labels = self._usable(names), self.result.finite, self.result.labels

        def at(index: Mapping[str, int]) -> dict[str, object]:
            means = _means(scores.isel(index), names)
            report = {name: x for name, x in means.items() if name not in _RESERVED}
            baselines = {
                policy: _means(x.isel(index, missing_dims="ignore"), names)
                for policy, x in self.baselines.items()
            }
            lost = {"non_finite_seeds": int((~finite.isel(index)).sum())}
            return report | lost | {"metrics": means} | _if_any(yardsticks=baselines)

        grid = [
            {"settings": labels.at(n), **at(dict(zip(labels.axes, labels.index(n), strict=True)))}
            for n in range(labels.size if labels.axes else 0)
        ]
        return {"seeds": finite.sizes["seed"], **at({}), **_if_any(grid=grid)}

    def print(self, names: Sequence[str]) -> None:
        """A row for each score; or with a grid a row for each point, in tables that fit."""
        labels, columns = self._labels(), self._columns(names)
        if not self.result.grid:
            print_columns([labels, *columns])
            print()
            return
        for table in _fitting(labels, columns):
            print_columns(list(zip(*table, strict=True)))
            print()

    @property
    def notes(self) -> dict[str, str]:
        several = self.result.finite.sizes["seed"] > 1
        return {"in brackets": "95% bootstrap intervals of the mean over seeds"} if several else {}

    def _usable(self, names: Sequence[str]) -> "Dataset":
        """A failed run's policy may still get a finite score."""
        return self.scores[list(names)].astype(float).where(self.result.finite.variable)

    def _labels(self) -> Column:
        labels = self.result.labels
        points = [labels.at(number) for number in range(labels.size)]
        column = [", ".join(labels.paths), *(_label(point) or "learner" for point in points)]
        if labels.listed is not None:  # a point goes by its number, and its settings may be long
            texts = (_label({k: _rounded(x) for k, x in point.items()}) for point in points)
            column = [f"point: {column[0]}", *(f"{n}: {text}" for n, text in enumerate(texts))]
        for policy, scores in self.baselines.items():
            column += [f"{policy} {_label(point)}".rstrip() for point in _points(scores)]
        return column

    def _columns(self, names: Sequence[str]) -> list[Column]:
        scores, columns = self._usable(names), []
        for name in names:
            column = [name, *format_intervals(jm.summarize(scores[name]), _DIGITS)]
            for baseline in self.baselines.values():
                lacking = [""] * math.prod(baseline.sizes.values())
                column += (
                    [_format(x, _DIGITS) for x in baseline[name].values.flat]
                    if name in baseline
                    else lacking
                )
            columns.append(column)
        if (lost := (~self.result.finite).sum("seed").values).any():
            column = ["non-finite seeds", *(f"{count:,}" for count in lost.flat)]
            columns.append(column + [""] * (len(self._labels()) - len(column)))
        return columns


def timings_as_json(timings: "Timings") -> dict[str, float]:
    return {"updates_per_second": timings.updates_per_second, **dataclasses.asdict(timings)}


def timings_as_table(timings: "Timings") -> dict[str, str]:
    return {
        "updates a second": f"{timings.updates_per_second:,.0f}",
        "seconds": f"{timings.train_seconds:.1f} training,"
        f" {timings.evaluate_seconds:.1f} evaluating, {timings.compile_seconds:.1f} compiling",
    }


def format_intervals(summary: "Dataset", digits: int) -> list[str]:
    """Each estimate from `summarize`, with its interval, or with how many seeds spoil it."""
    figures = (summary[name].values.flat for name in ("estimate", "low", "high", "non_finite"))
    return [
        _format(x, digits)
        + ("" if math.isnan(low) else f" ({_format(low, digits)} to {_format(high, digits)})")
        + (f" ({lost:,} not finite)" if lost else "")
        for x, low, high, lost in zip(*figures, strict=True)
    ]


def _format(figure: float, digits: int) -> str:
    """A metric may have any scale, so one that these digits would hide gets an exponent."""
    if not math.isfinite(figure):
        return "none"
    fixed = figure == 0 or 10**-digits <= abs(figure) < 1e7
    return f"{figure:z.{digits}f}" if fixed else f"{figure:.2e}"


def _fitting(labels: Column, columns: Sequence[Column]) -> Iterator[list[Column]]:
    """The columns as tables no wider than the terminal, each of which starts with `labels`."""
    width, table = shutil.get_terminal_size(_TERMINAL).columns, [labels]
    for column in columns:
        if table[1:] and sum(max(map(len, x)) + 2 for x in [*table, column]) - 2 > width:
            yield table
            table = [labels]
        table.append(column)
    yield table


def _points(scores: "Dataset") -> Iterator[dict[str, "Label"]]:
    from jaxmarl_minimax.results.settings import grid_points

    return grid_points({str(path): scores[path].values.tolist() for path in scores.dims})


def _label(point: Mapping[str, "Label"]) -> str:
    return ", ".join(map(format_setting, point.values()))


def _rounded(label: "Label") -> "Label":
    return f"{label:.3g}" if isinstance(label, float) else label


def _means(scores: "Dataset", names: Sequence[str]) -> dict[str, float]:
    return {name: float(scores[name].values.mean()) for name in names if name in scores}


def _if_any(**parts: object) -> dict[str, object]:
    return {key: part for key, part in parts.items() if part}
