"""What commands print."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence


def plain(text: str) -> str:
    """`text` on one line, with anything that a terminal would act on escaped."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)


def warn(message: str) -> None:
    print(plain(f"warning: {message}"), file=sys.stderr)


def print_table(rows: Mapping[str, str]) -> None:
    print_columns(list(rows.items()))


def print_columns(rows: Sequence[Sequence[str]]) -> None:
    """Rows of as many cells each, aligned."""
    cells = [list(map(plain, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_json(
    record: Mapping[str, object], default: Callable[[object], object] | None = None
) -> None:
    """JSON has no NaN, so a figure that could not be computed is null."""
    print(json.dumps(_without_nan(record), allow_nan=False, default=default))


def _without_nan(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nan(x) for key, x in value.items()}
    if isinstance(value, list):
        return [_without_nan(x) for x in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_probabilities(
    probabilities: Iterable[float], actions: Sequence[object] | None = None
) -> str:
    """A rare action never shows as 0: at discount 1, it may be the one that ends the game."""
    texts = [f"{p:.1e}" if 0 < p < 5e-5 else f"{p:.4f}" for p in probabilities]
    if actions is None:
        return " ".join(texts)
    return ", ".join(f"{name} {text}" for name, text in zip(actions, texts, strict=True))
