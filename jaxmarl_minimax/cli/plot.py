"""`jaxmarl-minimax plot`."""

import itertools
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import print_json, print_table, warn
from jaxmarl_minimax.interop.extras import MissingExtraError

if TYPE_CHECKING:
    from xarray import DataArray, Dataset

    from jaxmarl_minimax.results.result import Result
    from jaxmarl_minimax.results.runs import Runs

_MOST_CURVES, _MOST_PANELS, _LONGEST_STEM = 256, 16, 60


def plot(
    folder: options.Folder,
    statistic: Annotated[str, typer.Option(help="mean, median or iqm.")] = "mean",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="PATH=V1,V2", help="Draw only these values of a swept path."),
    ] = None,
    show: options.Show = None,
    code: options.Code = None,
    csv: Annotated[bool, typer.Option("--csv", help="Also write every curve as CSV.")] = False,
    out: Annotated[Path | None, typer.Option(help="Where.  [default: FOLDER/figures]")] = None,
    json: options.Json = False,
) -> None:
    """Draw a sweep's learning curves, its final scores against its settings, and its policy."""
    from jaxmarl_minimax.cli.stored import opened
    from jaxmarl_minimax.core import checks
    from jaxmarl_minimax.results.statistics import STATISTICS

    checks.check_choice("statistic", statistic, STATISTICS)
    with opened(folder, code, {}) as runs:
        result = runs.result
        metrics = _selected(result, options.parse_grid(settings, labels=True))
        names = options.chosen_metrics(show, list(map(str, metrics)))
        files = _Files((folder / "figures" if out is None else out).expanduser())
        crowded = [x for x in names if not _draw_curves(metrics[x], statistic, files)]
        if crowded:
            warn(f"the curves of {', '.join(crowded)} are too many; choose some with --set")
        for name in names:
            _draw_final(result, metrics[name], statistic, files)
        if not result.grid and not runs.has_tables({}):
            _draw_policies(runs, files)
    if csv:
        result.to_csv(*files("curves", ".csv"))

    lost = int((~result.finite).sum())
    if json:
        print_json({"files": list(map(str, files.written)), "non_finite_seeds": lost})
        return
    table = {"folder": str(files.folder), "files": ", ".join(x.name for x in files.written)}
    print_table(table | ({"non-finite seeds": f"{lost:,}"} if lost else {}))


class _Files:
    """It names the figures, so that no two share a file, even where case is ignored."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.written = folder, list[Path]()

    def __call__(self, name: str, *suffixes: str) -> list[Path]:
        stem = re.sub(r"[^\w-]", "_", name)[:_LONGEST_STEM]
        taken = {path.name.lower() for path in self.written}
        stems = (stem if n == 1 else f"{stem}-{n}" for n in itertools.count(1))
        free = next(x for x in stems if f"{x}{suffixes[0]}".lower() not in taken)
        self.written += (paths := [self.folder / f"{free}{suffix}" for suffix in suffixes])
        return paths


def _selected(result: "Result", chosen: dict[str, list[object]]) -> "Dataset":
    """One value of a grid's path drops its axis. In a list of settings, points are filtered."""
    from jaxmarl_minimax.results.labels import POINT

    metrics, labels = result.metrics, result.labels
    if labels.listed is None:
        for path, values in chosen.items():
            positions = [result.position(path, value) for value in values]
            metrics = metrics.isel({path: positions if len(values) > 1 else positions[0]})
        return metrics
    points = set(range(labels.size))
    for path, values in chosen.items():
        points &= {x for value in values for x in labels.positions(path, value)}
    if not points:
        raise ValueError(f"no point of the list has those values of {', '.join(chosen)} at once")
    return metrics.isel({POINT: sorted(points)})


def _draw_curves(curves: "DataArray", statistic: str, files: _Files) -> bool:
    """Whether there were few enough to draw."""
    from jaxmarl_minimax.plots import figure
    from jaxmarl_minimax.plots.overview import components, draw_curves

    count = math.prod(n for axis, n in curves.sizes.items() if axis not in ("seed", "step"))
    panels = count // curves.shape[-1] if components(curves) else 1
    if count > _MOST_CURVES or panels > _MOST_PANELS:
        return False
    with figure(*files(str(curves.name), ".png", ".pdf")) as drawing:
        draw_curves(drawing, curves, statistic)
    return True


def _draw_final(result: "Result", curves: "DataArray", statistic: str, files: _Files) -> None:
    """A scalar's last values: as a heat map of two swept paths, or against each listed setting."""
    from jaxmarl_minimax.plots import figure, heat_map
    from jaxmarl_minimax.plots.overview import components, draw_settings

    paths, final = list(result.labels.paths), curves.isel(step=-1)
    swept, listed = [x for x in paths if x in curves.dims], result.labels.listed is not None
    if components(curves) or not (paths if listed else len(swept) == 2):
        return
    with figure(*files(f"{curves.name}-final", ".png", ".pdf")) as drawing:
        if listed:
            draw_settings(drawing, final, paths, statistic)
        else:
            height, width = (max(3, 1.8 + 0.45 * min(curves.sizes[x], 16)) for x in swept)
            drawing.set_size_inches(width + 0.8, height)
            heat_map(drawing.subplots(), final, statistic=statistic)


def _draw_policies(runs: "Runs", files: _Files) -> None:
    """The first seed's, if the environment has a picture. The curves do not depend on them."""
    from jaxmarl_minimax.cli.stored import what_to_pass
    from jaxmarl_minimax.plots.animation import draw_policies
    from jaxmarl_minimax.plots.presentation import presentation_of
    from jaxmarl_minimax.results.rebuild import NotHeld

    try:
        env, seed = runs.env({}), runs.seeds[0]
        if not presentation_of(env).has_picture:
            return
        if not runs.is_sound({}, seed):
            raise ValueError("the first seed's run failed")
        policies = runs.policies({}, seed, env)
    except NotHeld as error:
        warn(f"no policy is drawn, even if the game has a picture: {what_to_pass(runs, error)}")
    except (ValueError, MissingExtraError) as error:
        warn(f"the policy is not drawn, since {error}")
    else:
        draw_policies(env, policies, files)
