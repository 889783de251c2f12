"""Sparse direct methods on the host, for play that ends too slowly for any iteration to follow."""
