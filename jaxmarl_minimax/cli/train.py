"""`jaxmarl-minimax train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options, report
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
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="PATH=V1,V2", help="Change a setting, or sweep its values."),
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(help="The most runs that a core or GPU takes at once.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for checkpoints and results.")] = None,
    checkpoint_seconds: Annotated[
        float | None, typer.Option(help="How often to save to --out.  [default: 60]")
    ] = None,
    coordinator: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="With several hosts: that of rank 0.")
    ] = None,
    processes: Annotated[int | None, typer.Option(help="With several hosts: how many.")] = None,
    rank: Annotated[int | None, typer.Option(help="With several hosts: this one, from 0.")] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Take those three from srun.")] = False,
    json: options.Json = False,
) -> None:
    """Train a learner on many seeds, and score each against the exact solution."""
    import jax

    from jaxmarl_minimax.presets import PRESETS

    values = options.parse_grid(settings)
    if slurm or (coordinator, processes, rank) != (None, None, None):
        jm.connect(coordinator, processes, rank, slurm=slurm)
    firsts = {"learner": learner, "opponent": opponent} | {k: v[0] for k, v in values.items()}
    experiment = _experiment(game, preset, firsts)
    grid: dict[str, Any] = {path: axis for path, axis in values.items() if len(axis) > 1}
    for player in {"learner", "opponent"} & set(grid):
        # A name stands for that learner with the preset's settings, and those given here.
        each = {name: _experiment(game, preset, firsts | {player: name}) for name in grid[player]}
        grid[player] = {name: getattr(variant, player) for name, variant in each.items()}
    steps = PRESETS[preset].steps if steps is None else steps
    result = jm.sweep(
        experiment,
        seeds,
        steps,
        grid=grid,
        batch_size=batch_size,
        out=out,
        checkpoint_seconds=checkpoint_seconds,
    )

    if jax.process_index() > 0:
        return
    if json:
        print_json(report.as_json(result))
        return
    row, col = ("each " + x if x in grid else firsts[x] for x in ("learner", "opponent"))
    table = {"run": f"{row} against {col} on {game}, {seeds:,} seeds of {steps:,} steps"}
    print_table(table | report.as_table(result) | ({} if out is None else {"results": str(out)}))


def _experiment(game: str, preset: str, settings: dict[str, Any]) -> "Experiment":
    """`settings` names the learner and the opponent too."""
    from jaxmarl_minimax.envs.catalogue import check_options
    from jaxmarl_minimax.sweeps.settings import change_all

    settings = dict(settings)
    players = {player: settings.pop(player) for player in ("learner", "opponent")}
    game_options = options.take_game_options(settings)
    check_options(game, game_options)  # before they can clash with `preset`'s own arguments
    return change_all(jm.preset(preset, game, **players, **game_options), settings)
