"""`jaxmarl-minimax littman`."""

from typing import Annotated

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import print_json
from jaxmarl_minimax.cli.report import format_intervals


def littman(
    seeds: Annotated[int, typer.Option(help="Runs of each policy.")] = 16,
    json: options.Json = False,
) -> None:
    """Repeat Littman's 1994 soccer experiment."""
    from jaxmarl_minimax.littman import PAPER, POLICIES, reproduce

    ours = reproduce(seeds)
    if json:
        means = ours.mean("seed", skipna=False)
        by_policy = {str(name): means[name].to_pandas().T.to_dict() for name in PAPER}
        by_policy["exploitability"] = means.exploitability.to_series().to_dict()
        lost = ours.to_dataarray().isnull().any(["variable", "opponent"])
        print_json(by_policy | {"non_finite_seeds": int(lost.sum())})
        return

    rows = {"": list(POLICIES)}
    for opponent in PAPER.opponent.values:
        for name, label, digits in (("percent_won", "% won", 1), ("games", "games decided", 0)):
            runs, paper = (x[name].sel(opponent=opponent) for x in (ours, PAPER))
            rows[f"{label} against {opponent}"] = format_intervals(jm.summarize(runs), digits)
            rows[f"  paper's {label}, {opponent}"] = [
                f"{value:.{digits}f}" for value in paper.values
            ]
    rows["exploitability"] = format_intervals(jm.summarize(ours.exploitability), 3)
    for label, cells in rows.items():
        print(f"{label:36}" + "".join(f"{cell:26}" for cell in cells).rstrip())
    print(f"\nMeans over {seeds:,} seeds, with 95% bootstrap intervals.")
