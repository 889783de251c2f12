"""Many seeds of an experiment: batches, workers, and stored results."""
