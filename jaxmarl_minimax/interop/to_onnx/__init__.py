"""A JAX function of one item, as an ONNX model of a batch of any size.

`translation` walks the jaxpr. `rules` has the operations that ONNX shares with JAX, and
`expansions` writes the rest in terms of those.
"""
