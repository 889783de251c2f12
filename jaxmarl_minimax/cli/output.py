"""What commands print."""

import json
import math
from collections.abc import Iterable
from typing import Any


def print_table(rows: dict[str, str]) -> None:
    width = max(map(len, rows))
    print("\n".join(f"{label:<{width}}  {text}" for label, text in rows.items()))


def print_json(record: dict[str, Any], **options: Any) -> None:
    """JSON has no NaN, so a figure that could not be computed is null."""
    missing = [key for key, x in record.items() if isinstance(x, float) and not math.isfinite(x)]
    print(json.dumps(record | dict.fromkeys(missing), allow_nan=False, **options))


def format_odds(probabilities: Iterable[float]) -> str:
    return " ".join(f"{p:.4f}" for p in probabilities)
