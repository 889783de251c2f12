"""`jaxmarl-minimax train`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import print_json, print_table

if TYPE_CHECKING:
    from jaxmarl_minimax.experiment import Experiment


def train(
    game: options.Game,
    learner: Annotated[
        str, typer.Option(help="minimax-q, q-learning, joint-action or wolf-phc.")
    ] = "minimax-q",
    opponent: Annotated[str, typer.Option(help="self, random, or a learner.")] = "self",
    preset: Annotated[str, typer.Option(help="default, classic or littman.")] = "default",
    seeds: Annotated[int, typer.Option(help="How many runs.")] = 32,
    steps: Annotated[
        int | None, typer.Option(help="Steps a run.  [default: 1000000; 100 for classic]")
    ] = None,
    settings: options.Settings = None,
    batch_size: Annotated[
        int | None, typer.Option(help="Seeds a core or GPU takes at once.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for curves and policies.")] = None,
    json: options.Json = False,
) -> None:
    """Train a learner on many seeds, and score each against the exact solution."""
    from jaxmarl_minimax.presets import PRESETS

    experiment = _experiment(game, learner, opponent, preset, options.parse_settings(settings))
    steps = PRESETS[preset].steps if steps is None else steps
    result = jm.sweep(experiment, seeds, steps, batch_size=batch_size, out=out)

    final, timings = result.final, result.timings
    scores = {name: final[name].values for name in ("exploitability", "value_error")}
    unscored = int(final.exploitability.isnull().sum())
    if json:
        means = {name: float(values.mean(dtype=float)) for name, values in scores.items()}
        speed = {"updates_per_second": timings.updates_per_second, **dataclasses.asdict(timings)}
        print_json({"seeds": seeds, "steps": steps, "unscored_seeds": unscored, **means, **speed})
        return
    table = {"run": f"{learner} against {opponent} on {game}, {seeds:,} seeds of {steps:,} steps"}
    for name, values in scores.items():
        spread = f"seeds from {values.min():.4f} to {values.max():.4f}"
        table[name.replace("_", " ")] = f"{values.mean(dtype=float):.4f} ({spread})"
    if unscored:
        table["unscored seeds"] = (
            f"{unscored:,}: they diverged, or the game's values do not converge"
        )
    table["updates a second"] = f"{timings.updates_per_second:,.0f}"
    table["seconds"] = (
        f"{timings.train_seconds:.1f} training, {timings.evaluate_seconds:.1f} evaluating,"
        f" {timings.compile_seconds:.1f} compiling"
    )
    print_table(table if out is None else table | {"results": str(out)})


def _experiment(
    game: str, learner: str, opponent: str, preset: str, settings: dict[str, Any]
) -> "Experiment":
    from jaxmarl_minimax.envs.catalogue import check_options
    from jaxmarl_minimax.sweeps.settings import change

    game_options = options.take_game_options(settings)
    check_options(game, game_options)  # before they can clash with `preset`'s own arguments
    experiment = jm.preset(preset, game, learner=learner, opponent=opponent, **game_options)
    for path, value in settings.items():
        experiment = change(experiment, path, value)
    return experiment
