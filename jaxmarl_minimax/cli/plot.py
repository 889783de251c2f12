"""`jaxmarl-minimax plot`."""

import math
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import plain, print_json, print_table

_MOST_CURVES = 256


def plot(
    folder: options.Folder,
    statistic: Annotated[str, typer.Option(help="mean, median or iqm.")] = "mean",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="PATH=V1,V2", help="Draw only these values of a swept path."),
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Also write every curve as CSV.")] = False,
    out: Annotated[Path | None, typer.Option(help="Where.  [default: FOLDER/figures]")] = None,
    json: options.Json = False,
) -> None:
    """Draw a sweep's learning curves, a heat map of two swept settings, or a pursuit in action."""
    from jaxmarl_minimax import plots
    from jaxmarl_minimax.core import checks
    from jaxmarl_minimax.plots.overview import draw_curves, swept
    from jaxmarl_minimax.results.statistics import STATISTICS

    checks.check_choice("statistic", statistic, STATISTICS)
    result, written = jm.load(folder), []
    metrics = result.metrics
    for path, values in options.parse_grid(settings).items():
        positions = [result.position(path, value) for value in values]
        metrics = metrics.isel({path: positions if len(values) > 1 else positions[0]})
    paths = [path for path in result.grid if path in metrics.dims]
    count = math.prod(metrics.sizes[path] for path in paths)
    if count > _MOST_CURVES:
        print(f"warning: {count:,} curves are too many; choose some with --set", file=sys.stderr)
    target = (folder / "figures" if out is None else out).expanduser()
    target.mkdir(parents=True, exist_ok=True)

    def files(name: str) -> list[Path]:
        stem = re.sub(r"[^\w-]", "_", name)
        written.extend(pair := [target / f"{stem}.png", target / f"{stem}.pdf"])
        return pair

    for name, curves in metrics.items():
        if swept(curves) != paths:
            continue  # it is not a scalar
        if count <= _MOST_CURVES:
            with plots.figure(*files(str(name))) as drawing:
                draw_curves(drawing, curves, statistic)
        if len(paths) == 2:
            size = tuple(max(3, 1.8 + 0.45 * min(metrics.sizes[path], 16)) for path in paths)
            with plots.figure(*files(f"{name}-final"), size=(size[1] + 0.8, size[0])) as drawing:
                plots.heat_map(drawing.subplots(), curves.isel(step=-1), statistic=statistic)
    if "clean" in metrics and not result.grid:
        try:
            if not result.finite[0]:
                raise ValueError("the first seed's run failed")
            env, policy = result.experiment(part="env"), result.policy(metrics.seed.values[0])
        except ValueError as error:  # or it has a network of the user's own
            print(plain(f"warning: the policy is not drawn, since {error}"), file=sys.stderr)
        else:
            with plots.figure(*files("actions"), size=(4.2, 3.4)) as drawing:
                plots.action_field(drawing.subplots(), env, policy)
            written.append(target / "pursuit.gif")
            panels = {"Learned": (env, policy), "Scripted": (env, "scripted")}
            plots.animate_pursuit(written[-1], panels)
    if csv:
        result.to_csv(target / "curves.csv")
        written.append(target / "curves.csv")

    lost = int((~result.finite).sum())
    if json:
        print_json({"files": list(map(str, written)), "non_finite_seeds": lost})
        return
    table = {"folder": str(target), "files": ", ".join(path.name for path in written)}
    print_table(table | ({"non-finite seeds": f"{lost:,}"} if lost else {}))
