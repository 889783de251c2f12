"""`jaxmarl-minimax littman`."""

from typing import Annotated, Any

import typer

from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import print_json


def littman(
    seeds: Annotated[int, typer.Option(help="Runs of each policy.")] = 16,
    json: options.Json = False,
) -> None:
    """Repeat Littman's 1994 soccer experiment."""
    from jaxmarl_minimax.littman import PAPER, POLICIES, reproduce

    ours = reproduce(seeds)
    if json:
        means: Any = ours.mean("seed", skipna=False)
        by_policy = {str(name): means[name].to_pandas().to_dict("index") for name in PAPER}
        print_json(by_policy | {"exploitability": means.exploitability.to_pandas().to_dict()})
        return

    rows = {"": list(POLICIES)}
    for opponent in PAPER.opponent.values:
        for name, label, digits in (("percent_won", "% won", 1), ("games", "games decided", 0)):
            runs, paper = (x[name].sel(opponent=opponent).values for x in (ours, PAPER))
            rows[f"{label} against {opponent}"] = [_interval(values, digits) for values in runs]
            rows[f"  paper's {label}, {opponent}"] = [f"{value:.{digits}f}" for value in paper]
    rows["exploitability"] = [_interval(values, 3) for values in ours.exploitability.values]
    for label, cells in rows.items():
        print(f"{label:36}" + "".join(f"{cell:23}" for cell in cells).rstrip())
    print(f"\nMeans over {seeds:,} seeds, with 95% bootstrap intervals.")


def _interval(values: Any, digits: int) -> str:
    import numpy as np
    import scipy.stats

    if len(values) < 2:
        return f"{values[0]:.{digits}f}"
    low, high = scipy.stats.bootstrap(
        [values], np.mean, method="percentile", batch=100, rng=0
    ).confidence_interval
    return f"{values.mean():.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"
