"""The loops that join an environment to its learners. `Experiment` picks the one that fits."""
