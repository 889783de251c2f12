"""The pursuit, with its own network and baseline."""
