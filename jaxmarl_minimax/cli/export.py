"""`jaxmarl-minimax export`."""

from pathlib import Path
from typing import Annotated

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import print_json, print_table


def export(
    folder: options.Folder,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where.")] = Path("policy.onnx"),
    player: Annotated[
        str | None, typer.Option(help="row, col or a team's name.  [default: the learner's]")
    ] = None,
    run: options.Run = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="PATH=VALUE", help="Choose a grid point.")
    ] = None,
    from_state: Annotated[
        bool, typer.Option("--from-state", help="Take a two-player game's state, not its features.")
    ] = False,
    code: options.Code = None,
    json: options.Json = False,
) -> None:
    """Write a trained policy as ONNX, checked against the original."""
    from jaxmarl_minimax.cli.stored import opened

    if out.suffix.lower() != ".onnx":
        raise ValueError(f"--out must end in .onnx, and {out} does not")
    point = options.parse_single(settings, labels=True)
    with opened(folder, code, {}) as runs:
        run, env = runs.seeds[0] if run is None else run, runs.env(point)
        policy = runs.policy(point, run, player or runs.player(point, env))
        if not runs.is_sound(point, run):
            raise ValueError(f"the run of seed {run} failed; choose another with --run")
    out.expanduser().parent.mkdir(parents=True, exist_ok=True)
    written = jm.export(policy, out, env=env, from_state=from_state)
    if json:
        print_json({"file": str(out), **written._asdict()})
        return
    sides = {"inputs": written.inputs, "outputs": written.outputs}
    print_table(
        {"file": str(out)}
        | {side: "; ".join(map(" ".join, named.items())) for side, named in sides.items()}
        | {"checked": f"the same on {written.agreement:.2%} of {written.checked:,} inputs"}
    )
