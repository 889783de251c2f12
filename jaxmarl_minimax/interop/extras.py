"""Libraries that are installed only on request."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType


class MissingExtraError(ImportError):
    """Its message gives the install command."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, quietly, or say which extra brings it."""
    try:
        with silenced():
            return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}; in a clone of jaxmarl_minimax, run: pip install '.[{extra}]'"
        ) from error


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discard what is printed, by Python or by native code, so that `--json` stays JSON."""
    sys.stdout.flush()
    with contextlib.ExitStack() as undo:
        sink = undo.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
        undo.enter_context(contextlib.redirect_stdout(sink))
        for descriptor in (1, 2):
            original = os.dup(descriptor)
            undo.callback(os.close, original)
            undo.callback(os.dup2, original, descriptor)
            os.dup2(sink.fileno(), descriptor)
        yield
