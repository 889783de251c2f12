"""Docstrings that list inherited settings too, so that each setting is described once."""

import dataclasses
import inspect
import re
import textwrap

from jaxmarl_minimax.core.pytree import fields_of

_SECTION = re.compile(r"^Attributes:(?:\n    .*)*", re.MULTILINE)
_ENTRY = re.compile(r"^    (\w+).*?: (.*(?:\n        .*)*)", re.MULTILINE)


def lists_settings[T](cls: type[T]) -> type[T]:
    """Make a dataclass's `Attributes` section hold every setting and its default, for `help`.

    A setting takes its text from the nearest class that describes it. The manual reads the source
    instead, and does the same in `scripts/settings_tables.py`.
    """
    meanings: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        if section := _SECTION.search(inspect.cleandoc(base.__doc__ or "")):
            meanings |= _ENTRY.findall(section[0])
    entries = [_entry(field, meanings.get(field.name, "")) for field in fields_of(cls)]
    listing = "\n".join(["Attributes:", *entries])

    own = inspect.cleandoc(cls.__doc__ or "")
    if not _SECTION.search(own):
        own = own.replace("Example:", "Attributes:\n\nExample:", 1)
    cls.__doc__ = _SECTION.sub(lambda _: listing, own)
    return cls


def _entry(field: dataclasses.Field[object], meaning: str) -> str:
    text = f"{field.name} (default {field.default!r}): {' '.join(meaning.split())}"
    return textwrap.fill(text, 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
