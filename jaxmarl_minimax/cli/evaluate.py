"""`jaxmarl-minimax evaluate`."""

import zipfile
from pathlib import Path
from typing import Annotated

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options, report
from jaxmarl_minimax.cli.output import print_json, print_table


def evaluate(
    folder: options.Folder,
    settings: options.Settings = None,
    episodes: Annotated[int, typer.Option(help="How many each policy plays.")] = 512,
    seed: Annotated[int, typer.Option(help="Which episodes.")] = 0,
    trajectories: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Save the pursuit's episodes.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Score a stored sweep's policies afresh, also in a changed environment."""
    import numpy as np

    from jaxmarl_minimax.core.files import atomic_write
    from jaxmarl_minimax.results import rescoring

    changes, result = options.parse_game_options("evaluate", settings), jm.load(folder)
    if trajectories:
        _check_replaceable(trajectories := trajectories.expanduser())
        frames = rescoring.record(result, changes, episodes, seed)
        trajectories.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(trajectories) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **frames)
    scores = rescoring.rescore(result, changes, episodes, seed)
    yardsticks = rescoring.score_baselines(result, changes, episodes, seed)
    sampled = "win" in scores and not ("exact" in scores and scores["exact"].all())
    if json:
        by_seed = {name: scores[name].values.tolist() for name in report.headlines(scores)}
        method = {"win_and_loss": "sampled" if sampled else "exact"} if "win" in scores else {}
        answer = report.scores_as_json(scores, result.finite, yardsticks)
        print_json(answer | method | {"by_seed": by_seed})
        return
    played = {"played with": " ".join(settings)} if settings else {}
    played |= {"win and loss": f"sampled, {episodes:,} episodes a seed"} if sampled else {}
    saved = {"trajectories": str(trajectories)} if trajectories else {}
    print_table(report.scores_as_table(scores, result.finite, yardsticks) | played | saved)


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if "pursuers.npy" in archive.namelist():
                return
    raise FileExistsError(f"{path} already holds something other than trajectories")
