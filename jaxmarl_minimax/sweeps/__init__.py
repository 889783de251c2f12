"""Seeds and grids of an experiment: batches, devices, checkpoints, results and statistics."""
