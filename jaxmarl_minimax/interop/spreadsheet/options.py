"""The options that settle how a table is read, and the message that asks for one."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from jaxmarl_minimax.core import checks

Labels = Literal["both", "rows", "columns", "none"]
Form = Literal["matrix", "long"]
Decimal = Literal["point", "comma"]


class Options(NamedTuple):
    """None leaves the choice to the reader. `delimiter` is what it found between the cells."""

    labels: Labels | None = None
    form: Form | None = None
    pairs: bool | None = None
    decimal: Decimal | None = None
    diagonal: float | None = None
    delimiter: str = ""

    def check(self) -> None:
        if self.labels is not None:
            checks.check_choice("labels", self.labels, ["both", "rows", "columns", "none"])
        if self.form is not None:
            checks.check_choice("form", self.form, ["matrix", "long"])
        if self.pairs is not None:
            checks.check_flag("pairs", self.pairs)
        if self.decimal is not None:
            checks.check_choice("decimal", self.decimal, ["point", "comma"])
        if self.diagonal is not None:
            checks.check_number("diagonal", self.diagonal)


def how_to_set[Choice](option: str, choices: Mapping[Choice, str]) -> str:
    """`choices` says when each value of `option` is right.

    Example:
        >>> how_to_set("pairs", {True: "for pairs", False: "if not"})
        'set pairs=True for pairs, or pairs=False if not (in a command, --set env.pairs=true)'
    """
    ways = ", or ".join(f"{option}={value!r} {when}" for value, when in choices.items())
    example = str(next(iter(choices))).lower()
    return f"set {ways} (in a command, --set env.{option}={example})"
