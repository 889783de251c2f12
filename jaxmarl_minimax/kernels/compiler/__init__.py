"""Replay a traced program on a machine that knows only scalars and short vectors.

`program` flattens a jaxpr, `replay` walks it and decides what is stored where, and `rules` gives
each operation's elements. A `Machine` turns that into code: LLVM IR, or one GPU thread's scalars.
"""
