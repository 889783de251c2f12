"""How much should Minimax-Q explore on soccer? One grid, a paired comparison, and a figure."""

import jaxmarl_minimax as jm
from jaxmarl_minimax.plots import figure, interval

PATH = "learner.exploration"
EXPLORATION = {"0.1": 0.1, "0.3": 0.3, "1": 1.0, "0.5 falling to 0.2": jm.Linear(0.5, 0.2)}

result = jm.sweep(
    jm.Experiment(jm.make("soccer")),
    seeds=32,
    steps=1_000_000,
    grid={PATH: EXPLORATION},
    out="runs/soccer_exploration",
)

final = result.final.exploitability.drop_vars("step")
print("Exploitability", jm.summarize(final).to_pandas(), sep="\n")
falling = final.sel({PATH: "0.5 falling to 0.2"}, drop=True)
print("Less that of the falling schedule", jm.compare(final, falling).to_pandas(), sep="\n")

with figure("soccer_exploration.pdf") as drawing:
    axes = drawing.subplots()
    for label in EXPLORATION:
        interval(axes, result.metrics.exploitability.sel({PATH: label}), label)
    axes.set(xlabel="Steps", ylabel="Exploitability", yscale="log")
    axes.legend(title="Exploration")
