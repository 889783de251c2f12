"""Checks the package's annotations, array shapes included, at each call that a test makes."""

import sys
from typing import Any, Self

import jaxtyping
from beartype import BeartypeConf, beartype

# Modules and packages. Those left out have few shapes to check, or symbolic ones.
CHECKED = """
    core.agent core.checks core.environment core.networks core.pytree core.schedules
    kernels.indexing kernels.philox kernels.prefetch solvers
    envs.cancellation envs.markov_game envs.precision envs.pursuit envs.sampling envs.soccer
    envs.tables envs.teams envs.transitions envs.views
    learners metrics training
"""

HOOKED = sys.version_info < (3, 15)  # where jaxtyping 0.3's import hook fails

# An int will do for a float, and no item of a list is picked at random.
_beartype = beartype(conf=BeartypeConf(is_pep484_tower=True, is_random=False))


def install():
    """Call it before any of those modules is imported."""
    modules = [f"jaxmarl_minimax.{name}" for name in CHECKED.split()]
    if HOOKED:
        jaxtyping.install_import_hook(modules, f"{__name__}.on_return")


def on_return(stub):
    """Check a call only once it has returned, so that bad input meets the package's own errors.

    jaxtyping offers two stubs of each function: one to call first, which returns `Any`, and one to
    call with the same arguments and the result.
    """
    hints = stub.__annotations__
    if hints.get("return", Any) is Any:
        return stub
    if hints["return"] is Self:  # which means nothing outside its class
        hints["return"] = Any
    return _beartype(stub)
