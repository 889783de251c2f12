"""How much should Minimax-Q explore on soccer? A sweep for each setting, and one figure."""

import jaxmarl_minimax as jm
from jaxmarl_minimax.plots import band, figure

SEEDS, STEPS = 32, 1_000_000
EXPLORATION = {"0.1": 0.1, "0.3": 0.3, "1": 1.0, "0.5 falling to 0.2": jm.Linear(0.5, 0.2)}

game = jm.make("soccer")
with figure("soccer_exploration.pdf") as drawing:
    axes = drawing.subplots()
    for label, exploration in EXPLORATION.items():
        experiment = jm.Experiment(game, jm.MinimaxQ(exploration=exploration))
        result = jm.sweep(experiment, seeds=SEEDS, steps=STEPS)
        print(
            f"exploration {label}: exploitability {result.final.exploitability.values.mean():.4f}"
        )
        band(axes, result.metrics.exploitability, label)
    axes.set(xlabel="Steps", ylabel="Exploitability", yscale="log")
    axes.legend(title="Exploration")
