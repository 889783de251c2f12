"""`jaxmarl-minimax train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options, report
from jaxmarl_minimax.cli.output import plain, print_json, print_table, warn

if TYPE_CHECKING:
    from jaxmarl_minimax.results.result import Result

_LONG_RUN = 100_000  # steps of a network, which take minutes a seed


def train(
    game: options.Game,
    learner: Annotated[
        str | None,
        typer.Option(
            help="A name from `list`, or MODULE:NAME.  [default: one that suits the game]"
        ),
    ] = None,
    opponent: Annotated[
        str, typer.Option(help="self, random, a learner, or a policy as MODULE:NAME.")
    ] = "self",
    player: Annotated[
        str | None, typer.Option(help="The learner's team, such as col.  [default: the first]")
    ] = None,
    preset: Annotated[str, typer.Option(help="A name from `list`.")] = "default",
    seeds: Annotated[
        int | None,
        typer.Option(help="How many runs.  [default: 32; 4 for a network, or 2 if slow]"),
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Steps a run.  [default: the preset's]")] = None,
    horizon: options.Horizon = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="PATH=V1,V2", help="Change a setting, or sweep its values."),
    ] = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]MODULE:FUNCTION",
            help="Record a metric of your own; or exploitability, in a game with no tables.",
        ),
    ] = None,
    show: options.Show = None,
    init: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Start from what that sweep learnt.")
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

    from jaxmarl_minimax.cli.experiments import Request, parse_metrics
    from jaxmarl_minimax.results.rescoring import score_baselines
    from jaxmarl_minimax.results.runs import Runs
    from jaxmarl_minimax.training.presets import has_network, steps_for

    values = options.parse_grid(options.with_game_settings(settings, horizon=horizon))
    if slurm or (coordinator, processes, rank) != (None, None, None):
        jm.connect(coordinator, processes, rank, slurm=slurm)
    values = {"learner": [learner], "opponent": [opponent], "player": [player], **values}
    values |= {"metrics": [parse_metrics(metric)]} if metric else {}
    request = Request(game, preset, values)
    usual_length = steps is None
    if steps is None:
        steps, *others = {steps_for(preset, variant) for variant in request.variants}
        if others:
            raise ValueError("a step of a network is not a step of a table, so give --steps")
    if seeds is None:
        networks = 2 if usual_length and steps > _LONG_RUN else 4
        seeds = networks if any(map(has_network, request.variants)) else 32
    result = jm.sweep(
        experiment := request.experiment,
        seeds,
        steps,
        grid=request.grid,
        init=None if init is None else jm.load(init),
        batch_size=batch_size,
        out=out,
        checkpoint_seconds=checkpoint_seconds,
    )

    if jax.process_index() > 0:
        return
    baselines = score_baselines(Runs(result), experiment.episodes, seed=0)
    scores, speed = report.Report(result, result.final, baselines), _agent_steps(result)
    try:
        names = options.chosen_metrics(show, scores.names)
    except ValueError as error:  # too late to refuse: the training would be lost
        warn(str(error))
        names = scores.names
    if json:
        timings = report.timings_as_json(result.timings)
        timings |= {"agent_steps_per_second": speed} if speed else {}
        print_json({**scores.as_json(names), "steps": steps, **timings})
        return
    own, other = ("each " + x if values[x][1:] else values[x][0] for x in ("learner", "opponent"))
    who = f"{own or type(experiment.learner).__name__}" + (f" as {player}" if player else "")
    who += f" against {other}" if len(experiment.players) > 1 else ""
    seeds = result.finite.sizes["seed"]
    print(plain(f"{who} on {game}, {seeds:,} seed{'s' * (seeds > 1)} of {steps:,} steps"))
    scores.print(names)
    print_table(
        scores.notes
        | ({"agent-steps a second": f"{speed:,.0f}"} if speed else {})
        | report.timings_as_table(result.timings)
        | ({} if out is None else {"results": str(out)})
    )


def _agent_steps(result: "Result") -> float | None:
    """The speed of teams, in the unit that other libraries report."""
    jobs = [experiment.job for experiment in result.jobs]
    if any(job.agent_steps is None for job in jobs):
        return None
    per_update = sum(x.agent_steps for x in jobs) / sum(x.updates_per_step for x in jobs)
    return per_update * result.timings.updates_per_second
