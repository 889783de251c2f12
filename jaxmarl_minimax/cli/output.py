"""What commands print."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any


def plain(text: str) -> str:
    """`text` on one line, with anything that a terminal would act on spelt out."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)


def print_table(rows: dict[str, str]) -> None:
    width = max(map(len, rows))
    print("\n".join(plain(f"{label:<{width}}  {text}") for label, text in rows.items()))


def print_json(record: dict[str, Any], **options: Any) -> None:
    """JSON has no NaN, so a figure that could not be computed is null."""
    print(json.dumps(_without_nan(record), allow_nan=False, **options))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(x) for key, x in value.items()}
    if isinstance(value, list):
        return [_without_nan(x) for x in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_probabilities(
    probabilities: Iterable[float], actions: Sequence[Any] | None = None
) -> str:
    """A rare action never shows as 0: at discount 1, it may be the one that ends the game."""
    texts = [f"{p:.1e}" if 0 < p < 5e-5 else f"{p:.4f}" for p in probabilities]
    if actions is None:
        return " ".join(texts)
    return ", ".join(f"{name} {text}" for name, text in zip(actions, texts, strict=True))
