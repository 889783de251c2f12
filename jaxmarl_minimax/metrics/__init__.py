"""Scores of policies: exact where there are tables, and sampled elsewhere."""
