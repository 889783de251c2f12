"""`jaxmarl-minimax solve`."""

import sys
from typing import Annotated

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import format_odds, print_json, print_table


def solve(
    game: options.Game,
    discount: Annotated[float | None, typer.Option(help="Replace the game's own.")] = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Solve a game exactly, in float64."""
    import jax

    chosen = options.parse_settings(
        [*(settings or []), *([] if discount is None else [f"env.discount={discount}"])]
    )
    game_options = options.take_game_options(chosen)
    if chosen:
        raise ValueError(f"solve takes only env. settings, not {', '.join(chosen)}")

    with jax.enable_x64(True):
        tables = jm.make(game, **game_options)
        solution = jax.device_get(jm.solve_game(tables))
        if not solution.converged:
            raise ValueError(
                f"{game} did not converge: after {solution.iterations:,} iterations a value still"
                f" moved by {solution.residual:.2g}; try a lower --discount"
            )
        lower = jm.best_response(tables, solution.row, start=solution.values).value
        upper = jm.best_response(tables, solution.col, start=solution.values, player="col").value
        gap, start = abs(float(upper - lower)), int(tables.initial.argmax())

    if not gap <= 1e-6 * max(abs(solution.values).max(), 1):
        print(
            "warning: the values have converged, but these policies are not shown to be optimal."
            " At discount 1 they may stall for ever; try --discount 0.999",
            file=sys.stderr,
        )
    if json:
        fields = "value", "values", "row", "col", "iterations"
        print_json({"gap": gap, **{name: getattr(solution, name).tolist() for name in fields}})
        return
    print_table(
        {
            "game": f"{game}, {len(solution.values):,} states, discount {tables.discount}",
            "value": f"{round(float(solution.value), 10) + 0:.10f}",
            "gap": f"{gap:.1e}",
            f"value of state {start}": f"{round(float(solution.values[start]), 10) + 0:.10f}",
            "row policy there": format_odds(solution.row[start]),
            "column policy there": format_odds(solution.col[start]),
        }
    )
