"""`jaxmarl-minimax train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options, report
from jaxmarl_minimax.cli.output import plain, print_json, print_table

if TYPE_CHECKING:
    from jaxmarl_minimax.results.result import Result
    from jaxmarl_minimax.training.experiment import Experiment


def train(
    game: options.Game,
    learner: Annotated[
        str | None, typer.Option(help="A name from `list`.  [default: one that suits the game]")
    ] = None,
    opponent: Annotated[str, typer.Option(help="self, random, or a learner.")] = "self",
    preset: Annotated[str, typer.Option(help="A name from `list`.")] = "default",
    seeds: Annotated[
        int | None, typer.Option(help="How many runs.  [default: 32; 4 for a network]")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Steps a run.  [default: the preset's]")] = None,
    horizon: options.Horizon = None,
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
    """Train a learner on many seeds, and score each."""
    import jax

    from jaxmarl_minimax.results.rescoring import score_baselines
    from jaxmarl_minimax.training.presets import has_network, steps_for

    values = options.parse_grid(options.with_game_settings(settings, horizon=horizon))
    if slurm or (coordinator, processes, rank) != (None, None, None):
        jm.connect(coordinator, processes, rank, slurm=slurm)
    firsts = {"learner": learner, "opponent": opponent} | {k: v[0] for k, v in values.items()}
    experiment = _experiment(game, preset, firsts)
    grid: dict[str, Any] = {path: axis for path, axis in values.items() if len(axis) > 1}
    variants = [experiment]
    for player in {"learner", "opponent"} & set(grid):
        # A name stands for that learner with the preset's settings, and those given here.
        each = {name: _experiment(game, preset, firsts | {player: name}) for name in grid[player]}
        grid[player] = {name: getattr(variant, player) for name, variant in each.items()}
        variants += each.values()
    if steps is None:
        steps, *others = {steps_for(preset, variant) for variant in variants}
        if others:
            raise ValueError("a step of a network is not a step of a table, so give --steps")
    seeds = (4 if any(map(has_network, variants)) else 32) if seeds is None else seeds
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
    scores = result.final, result.finite, score_baselines(result, {}, experiment.episodes, seed=0)
    speed = _agent_steps(result)
    if json:
        timings = report.timings_as_json(result.timings)
        timings |= {"agent_steps_per_second": speed} if speed else {}
        print_json(report.scores_as_json(*scores) | {"steps": steps} | timings)
        return
    row, col = ("each " + x if x in grid else firsts[x] for x in ("learner", "opponent"))
    players = (row or options.format_setting(experiment.learner).partition("(")[0]) + (
        "" if speed else f" against {col}"
    )
    print(plain(f"{players} on {game}, {seeds:,} seed{'s' * (seeds > 1)} of {steps:,} steps"))
    print_table(
        report.scores_as_table(*scores)
        | ({"agent-steps a second": f"{speed:,.0f}"} if speed else {})
        | report.timings_as_table(result.timings)
        | ({} if out is None else {"results": str(out)})
    )


def _agent_steps(result: "Result") -> float | None:
    """A swarm's speed, in the unit that other libraries report."""
    jobs = [experiment.job for experiment in result.jobs]
    if any(job.agent_steps is None for job in jobs):
        return None
    per_update = sum(x.agent_steps for x in jobs) / sum(x.updates_per_step for x in jobs)
    return per_update * result.timings.updates_per_second


def _experiment(game: str, preset: str, settings: dict[str, Any]) -> "Experiment":
    """`settings` names the learner and the opponent too."""
    from jaxmarl_minimax.catalogue import check_options
    from jaxmarl_minimax.results.settings import change_all

    settings = dict(settings)
    players = {player: settings.pop(player) for player in ("learner", "opponent")}
    game_options = options.take_game_options(settings)
    check_options(game, game_options)  # before they can clash with `preset`'s own arguments
    return change_all(jm.preset(preset, game, **players, **game_options), settings)
