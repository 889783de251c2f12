"""The demo's figures."""

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, StrMethodFormatter

from jaxmarl_minimax.metrics.episodes import evaluate
from jaxmarl_minimax.plots.curves import COLOURS, band
from jaxmarl_minimax.plots.pursuit import action_field
from jaxmarl_minimax.results.result import Result


def draw_pennies(drawing: Figure, result: Result) -> None:
    """Each player's probability of its first action: one run, and the spread over all runs."""
    panels = one, *many = drawing.subplots(1, 3, sharex=True, sharey=True)
    metrics = result.metrics
    players = {"Row player": metrics.start_policy, "Column player": metrics.opponent_start_policy}
    for (name, policy), axes, colour in zip(players.items(), many, COLOURS, strict=False):
        first_action = policy[..., 0]
        one.step(metrics.step, first_action[0], where="post", label=name, color=colour)
        band(axes, first_action, "Mean", color=colour, band_label="Middle 80%")
        axes.set_title(f"{name}, {metrics.sizes['seed']:,} seeds")
    for axes in panels:
        axes.axhline(0.5, color="0.3", linestyle=(0, (4, 3)), linewidth=0.7)
        axes.set(xlabel="Plays", xlim=(0, metrics.step[-1]), ylim=(-0.03, 1.03))
        axes.legend(loc="upper right")
    one.set(title="Matching pennies, one run", ylabel=r"$\pi$(first action)")


def draw_soccer(drawing: Figure, results: dict[str, Result]) -> None:
    """Exploitability against steps, with one band for each labelled sweep."""
    axes = drawing.subplots()
    for label, result in results.items():
        band(axes, result.metrics.exploitability, label)
    axes.set(xlabel="Steps", ylabel="Exploitability", yscale="log", xmargin=0)
    axes.set_title(f"Soccer self-play, {result.metrics.sizes['seed']} seeds: mean and middle 80%")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.grid(axis="y", color="0.92", linewidth=0.5)
    axes.minorticks_off()
    axes.set_axisbelow(True)
    axes.legend(loc="upper right")


def draw_pursuit(drawing: Figure, result: Result) -> None:
    """Two learning curves beside the scripted controller, and the first seed's policy."""
    *panels, field = drawing.subplots(1, 3)
    env = result.experiment(part="env")
    scripted = evaluate(env, "scripted")
    titles = {"clean": "Episodes with no collision", "distance": "Distance to the target"}
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        band(axes, result.metrics[name], "SharedDQN")
        axes.axhline(scripted[name], color="0.3", linestyle=(0, (4, 3)), lw=0.7, label="Scripted")
        axes.set(title=title, xlabel="Steps", xmargin=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.legend()
    action_field(field, env, result.policy())
    field.set_title("The last pursuer's move, from each place")
