"""`jaxmarl-minimax solve`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import format_odds, print_json, print_table

if TYPE_CHECKING:
    from jaxmarl_minimax.envs.markov_game import MarkovGame


def solve(
    game: options.Game,
    discount: Annotated[float | None, typer.Option(help="Replace the game's own.")] = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Solve a game exactly, in float64."""
    import jax

    discounts = [] if discount is None else [f"env.discount={discount}"]
    game_options = options.parse_game_options("solve", [*(settings or []), *discounts])
    with jax.enable_x64(True):
        tables = jm.make(game, **game_options)
        if not isinstance(tables, jm.MarkovGame):
            raise ValueError(f"{game} has no tables to solve; train it instead")
        answer = _solve_as_matrix(tables) or _solve_by_iteration(game, tables)

    if not answer["gap"] <= 1e-6 * max(*map(abs, answer["values"]), 1):
        print(
            "warning: the values have converged, but these policies are not shown to be optimal."
            " At discount 1 they may stall for ever; try --discount 0.999",
            file=sys.stderr,
        )
    if json:
        names = {"names": vars(tables.names)} if tables.names else {}
        print_json(answer | names, default=str)
    else:
        print_table(_summary(game, tables, answer))


def _solve_as_matrix(game: "MarkovGame") -> dict[str, Any] | None:
    """The answer if the game is one matrix, played once or for ever: far less to compile."""
    import jax
    import numpy as np

    if len(game.initial) > 1 or game.masked:
        return None
    reward, prob, terminal, discount = jax.device_get(
        (game.reward, game.prob, game.terminal, game.discount)
    )
    if not (terminal.all() or (discount < 1 and not terminal.any())):
        return None
    plays = 1 if terminal.all() else 1 / (1 - discount.item())
    stage = jax.device_get(jm.solve_matrix(np.average(reward[0], -1, prob[0])))
    value, gap = plays * stage.value.item(), plays * stage.gap.item()
    if not np.isfinite(value):
        return None
    policies = {"row": [stage.row.tolist()], "col": [stage.col.tolist()]}
    return {"gap": gap, "value": value, "values": [value], **policies, "iterations": 1}


def _solve_by_iteration(name: str, game: "MarkovGame") -> dict[str, Any]:
    import jax

    # With no discount, values may close in only as 1 / iterations, so less is asked of them.
    tolerance = 1e-7 if game.discount == 1 else None
    solution = jax.device_get(jm.solve_game(game, tolerance=tolerance))
    if not solution.converged:
        raise ValueError(
            f"{name} did not converge: after {solution.iterations:,} iterations a value still"
            f" moved by {solution.residual:.2g}; try a lower --discount"
        )
    lower = jm.best_response(game, solution.row, start=solution.values).value
    # Where both sides have as many actions, the mirrored game needs no second compilation.
    upper = -float(jm.best_response(game.mirrored(), solution.col, start=-solution.values).value)
    fields = "value", "values", "row", "col", "iterations"
    gap = abs(upper - float(lower))
    return {"gap": gap, **{field: getattr(solution, field).tolist() for field in fields}}


def _summary(name: str, game: "MarkovGame", answer: dict[str, Any]) -> dict[str, str]:
    import numpy as np

    (states, rows, cols, _), names = game.reward.shape, game.names
    start = int(np.asarray(game.initial).argmax())
    size = f"{states:,} state{'s' * (states > 1)}, {rows:,}x{cols:,} actions"
    table = {
        "game": f"{name}, {size}, discount {game.discount}",
        "value": f"{answer['value']:z.10f}",
        "gap": f"{answer['gap']:.1e}",
    }
    if states > 1:
        table["likeliest start"] = str(names.states[start] if names else start)
        table["value there"] = f"{answer['values'][start]:z.10f}"
    table["row policy"] = format_odds(answer["row"][start], names.row if names else None)
    table["column policy"] = format_odds(answer["col"][start], names.col if names else None)
    return table
