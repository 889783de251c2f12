"""The demo's two figures."""

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from jaxmarl_minimax.plots.curves import band
from jaxmarl_minimax.sweeps.result import Result


def draw_pennies(drawing: Figure, result: Result) -> None:
    """Each player's odds on its first action: one run, beside the spread over all of them."""
    one, many = drawing.subplots(1, 2, sharex=True, sharey=True)
    metrics = result.metrics
    for name, odds in (("Row", metrics.start_policy), ("Column", metrics.opponent_start_policy)):
        first_action = odds[..., 0]
        one.plot(metrics.step, first_action[0], label=f"{name} player", drawstyle="steps-post")
        band(many, first_action)
    for axes in (one, many):
        axes.axhline(0.5, color="0.3", linestyle=(0, (4, 3)), linewidth=0.7, label="Equilibrium")
        axes.set(xlabel="Plays", xlim=(0, metrics.step[-1]), ylim=(-0.03, 1.03))
    one.set(title="Matching pennies: one run", ylabel=r"$\pi$(first action)")
    many.set(title=f"{metrics.sizes['seed']:,} seeds: mean and middle 80%")
    many.legend(*one.get_legend_handles_labels(), loc="upper right")


def draw_soccer(drawing: Figure, results: dict[str, Result]) -> None:
    """Exploitability against steps, with one band for each labelled sweep."""
    axes = drawing.subplots()
    for label, result in results.items():
        band(axes, result.metrics.exploitability, label)
    axes.set(xlabel="Steps", ylabel="Exploitability", yscale="log", xmargin=0)
    axes.set_title(f"Soccer self-play, {result.metrics.sizes['seed']} seeds: mean and middle 80%")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.grid(axis="y", which="both", color="0.92", linewidth=0.5)
    axes.set_axisbelow(True)
    axes.legend(loc="lower left")
