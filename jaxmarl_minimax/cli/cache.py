"""Keeping compiled programs from one command to the next."""

import contextlib
import os
import warnings
from pathlib import Path

_MOST_BYTES = 2**28
_LEAST_COMPILE_SECONDS = 0.05


def use_compilation_cache() -> None:
    """Call this before importing JAX, which reads these variables. The user's own come first."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with contextlib.suppress(RuntimeError):  # there may be no home
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(home / "jaxmarl-minimax")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_BYTES))
        least = str(_LEAST_COMPILE_SECONDS)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", least)
        # If the folder cannot be used, JAX warns and then compiles as usual.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
