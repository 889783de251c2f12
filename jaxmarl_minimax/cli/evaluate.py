"""`jaxmarl-minimax evaluate`."""

import zipfile
from pathlib import Path
from typing import Annotated

import typer

from jaxmarl_minimax.cli import options, report
from jaxmarl_minimax.cli.output import print_json, print_table


def evaluate(
    folder: options.Folder,
    settings: options.Settings = None,
    episodes: Annotated[
        int | None,
        typer.Option(help="How many each policy plays.  [default: 512; fewer for over 128 agents]"),
    ] = None,
    seed: Annotated[int, typer.Option(help="Which episodes.")] = 0,
    trajectories: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Save the pursuers' episodes."),
    ] = None,
    exact: Annotated[
        bool,
        typer.Option("--exact", help="With no tables: find the best response, not a challenger."),
    ] = False,
    code: options.Code = None,
    show: options.Show = None,
    json: options.Json = False,
) -> None:
    """Score a stored sweep's policies afresh, also in a changed environment."""
    import numpy as np

    from jaxmarl_minimax.cli.stored import opened
    from jaxmarl_minimax.core.files import atomic_write
    from jaxmarl_minimax.results import rescoring

    with opened(folder, code, options.parse_game_options("evaluate", settings)) as runs:
        episodes = rescoring.usual_episodes(runs) if episodes is None else episodes
        lineups = rescoring.Lineups(runs, seed)
        if trajectories:
            _check_replaceable(trajectories := trajectories.expanduser())
            frames = rescoring.record(lineups, episodes)
            trajectories.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(trajectories) as draft, draft.open("wb") as file:
                np.savez(file, allow_pickle=False, **frames)
        figures = rescoring.rescore(lineups, episodes, exact)
        scores = report.Report(
            runs.result, figures, rescoring.score_baselines(runs, episodes, seed, adversarial=True)
        )
    names, counted = options.chosen_metrics(show, scores.names), figures.attrs.get("exact")
    if json:
        by_seed = {name: figures[name].values.tolist() for name in names}
        method = {} if counted is None else {"win_and_loss": "exact" if counted else "sampled"}
        print_json({**scores.as_json(names), **method, "by_seed": by_seed})
        return
    played = {"played with": " ".join(settings)} if settings else {}
    played |= {"win and loss": f"sampled, {episodes:,} episodes a seed"} if counted is False else {}
    saved = {"trajectories": str(trajectories)} if trajectories else {}
    scores.print(names)
    print_table(scores.notes | played | saved)


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if "pursuers.npy" in archive.namelist():
                return
    raise FileExistsError(f"{path} already holds something other than trajectories")
