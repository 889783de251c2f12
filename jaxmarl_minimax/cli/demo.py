"""`jaxmarl-minimax demo`."""

import itertools
from pathlib import Path
from typing import Annotated

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import print_json, print_table


def demo(
    out: Annotated[
        Path | None,
        typer.Option(help="A new folder for the figures.  [default: demo, demo-2, ...]"),
    ] = None,
    json: options.Json = False,
) -> None:
    """Train on matching pennies and soccer, and draw the learning curves."""
    from jaxmarl_minimax.plots.curves import figure
    from jaxmarl_minimax.plots.demo import draw_pennies, draw_soccer

    folder = _empty_folder(out)
    pennies = jm.sweep(jm.preset("classic", "matching-pennies"), seeds=4096, steps=100, points=101)
    soccer = {
        label: jm.sweep(jm.preset(name, "soccer"), seeds=32, steps=1_000_000, points=41)
        for label, name in (("Default settings", "default"), ("Littman's settings", "littman"))
    }
    with figure(folder / "pennies.png", folder / "pennies.pdf", size=(6.8, 2.5)) as drawing:
        draw_pennies(drawing, pennies)
    with figure(folder / "soccer.png", folder / "soccer.pdf", size=(4.0, 2.7)) as drawing:
        draw_soccer(drawing, soccer)

    results = {"Matching pennies": pennies} | {f"Soccer: {k}": v for k, v in soccer.items()}
    scores = {k: float(v.final.exploitability.mean(skipna=False)) for k, v in results.items()}
    if json:
        print_json({"exploitability": scores, "figures": sorted(map(str, folder.iterdir()))})
        return
    rows = {
        label: f"exploitability {scores[label]:.3f} over {result.metrics.sizes['seed']:,} seeds,"
        f" {result.timings.updates_per_second:,.0f} updates a second"
        for label, result in results.items()
    }
    print_table(
        rows | {"Figures": f"{folder / 'pennies.png'}, {folder / 'soccer.png'}, and as PDF"}
    )


def _empty_folder(wanted: Path | None) -> Path:
    numbered = (Path("demo" if n == 1 else f"demo-{n}") for n in itertools.count(1))
    for folder in numbered if wanted is None else [wanted]:
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            folder.mkdir(parents=True, exist_ok=True)
            return folder
    raise FileExistsError(f"{wanted} already holds other files; choose an empty or new folder")
