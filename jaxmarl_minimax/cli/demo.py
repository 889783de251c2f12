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
    """Train on matching pennies, soccer and the pursuit, and draw what they learn."""
    from jaxmarl_minimax.plots import animate_pursuit, figure
    from jaxmarl_minimax.plots.demo import draw_pennies, draw_pursuit, draw_soccer
    from jaxmarl_minimax.training.presets import NETWORK_STEPS

    folder = _empty_folder(out and out.expanduser())
    pennies = jm.sweep(jm.preset("classic", "matching-pennies"), seeds=4096, steps=100, points=101)
    soccer = {
        label: jm.sweep(jm.preset(name, "soccer"), seeds=32, steps=1_000_000, points=41)
        for label, name in (("Default settings", "default"), ("Littman's settings", "littman"))
    }
    with figure(folder / "pennies.png", folder / "pennies.pdf", size=(6.8, 2.5)) as drawing:
        draw_pennies(drawing, pennies)
    with figure(folder / "soccer.png", folder / "soccer.pdf", size=(4.0, 2.7)) as drawing:
        draw_soccer(drawing, soccer)
    env = jm.make("pursuit")
    swarm = jm.sweep(jm.Experiment(env), seeds=2, steps=NETWORK_STEPS)
    with figure(folder / "pursuit.png", folder / "pursuit.pdf", size=(9.0, 2.8)) as drawing:
        draw_pursuit(drawing, swarm)
    eight = jm.make("pursuit", path="eight")
    panels = {
        "Random": (env, "random"),
        "Learned": (env, swarm.policy()),
        "Learned, on a path it never saw": (eight, swarm.policy()),
    }
    animate_pursuit(folder / "pursuit.gif", panels)

    chase = {x: jm.summarize(swarm.final[x]).estimate.item() for x in ("clean", "distance")}
    results = {"Matching pennies": pennies} | {f"Soccer: {k}": v for k, v in soccer.items()}
    scores = {k: jm.summarize(v.final.exploitability).estimate.item() for k, v in results.items()}
    if json:
        print_json(
            {"exploitability": scores, **chase, "figures": sorted(map(str, folder.iterdir()))}
        )
        return
    rows = {
        label: f"exploitability {scores[label]:.3f} over {result.metrics.sizes['seed']:,} seeds,"
        f" {result.timings.updates_per_second:,.0f} updates a second"
        for label, result in results.items()
    }
    rows["Matching pennies"] += "; the exploitability sums about 100 plays"
    rows["Pursuit"] = "{clean:.1%} of episodes clean, at distance {distance:.3f}".format(**chase)
    print_table(
        rows | {"Figures": f"{folder}/: " + " ".join(sorted(x.name for x in folder.iterdir()))}
    )


def _empty_folder(wanted: Path | None) -> Path:
    numbered = (Path("demo" if n == 1 else f"demo-{n}") for n in itertools.count(1))
    for folder in numbered if wanted is None else [wanted]:
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            folder.mkdir(parents=True, exist_ok=True)
            return folder
    raise FileExistsError(f"{wanted} already holds other files; choose an empty or new folder")
