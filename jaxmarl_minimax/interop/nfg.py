"""Gambit's `.nfg` files of two-player constant-sum games, in payoff form or outcome form."""

import re
import reprlib
from array import array
from collections.abc import Callable, Iterator
from typing import NoReturn

import numpy as np
from jaxtyping import Float

from jaxmarl_minimax.interop.matrix_text import (
    MOST_PAYOFFS,
    Matrix,
    check_size,
    parse_number,
    parse_plain,
    unequal_sums,
)

# Quoted text, a word, or any other character. Commas count as space.
_TOKEN = re.compile(r'[\s,]*+("(?:[^"\\]++|\\.)*+"|[^\s,{}"]++|.?)', re.DOTALL)


def parse_nfg(text: str) -> Matrix:
    """Read player 1's payoffs.

    Example:
        >>> parse_nfg('NFG 1 R "" { "A" "B" } { 2 1 } 1/4 3/4 1 0').payoff.tolist()
        [[0.25], [1.0]]
    """
    tokens = _Tokens(text)
    tokens.expect("NFG")
    tokens.expect("1")
    tokens.expect("R", "D")
    tokens.quoted()
    if (players := len(tokens.braced(tokens.quoted))) != 2:
        raise ValueError(f"the game must have 2 players, not {players}")

    tokens.expect("{")
    row = col = None
    if tokens.next == "{":
        row, col = tokens.braced(tokens.quoted), tokens.braced(tokens.quoted)
        rows, cols = len(row), len(col)
    else:
        rows, cols = tokens.whole("a number of strategies"), tokens.whole("a number of strategies")
    if not rows * cols:
        tokens.fail("each player needs at least one strategy")
    tokens.expect("}")
    check_size(rows, cols)
    if tokens.next.startswith('"'):
        tokens.quoted()  # the comment

    if tokens.next == "{":
        outcomes = np.array([(0, 0), *tokens.braced(lambda: _outcome(tokens))], float)

        def choice() -> int:
            return tokens.whole("an outcome's number", most=len(outcomes) - 1)

        payoffs = outcomes[array("i", tokens.last(rows * cols, choice, "outcome numbers"))]
    else:
        payoffs = tokens.last_numbers(2 * rows * cols)
    # Player 1's strategy varies fastest.
    payoffs = payoffs.reshape(cols, rows, 2).swapaxes(0, 1)
    _check_constant_sum(payoffs)
    return Matrix(payoffs[..., 0], row, col)


class _Tokens:
    """A cursor. `next` is the token under it, which is empty at the end of the text."""

    def __init__(self, text: str) -> None:
        self._text, self._matches = text, _TOKEN.finditer(text)
        self._advance()

    def _advance(self) -> None:
        self._match = next(self._matches)
        self.next = self._match[1]

    def fail(self, cause: str) -> NoReturn:
        place = self._match.start(1) if self.next else self._match.start()
        line = self._text.count("\n", 0, place) + 1
        raise ValueError(f"line {line}: {cause}")

    def _unexpected(self, wanted: str) -> NoReturn:
        found = {"": "the end of the file", '"': "a quote that is never closed"}
        self.fail(f"expected {wanted}, but found {found.get(self.next, reprlib.repr(self.next))}")

    def _take(self, valid: bool, wanted: str) -> str:
        token = self.next
        if not valid:
            self._unexpected(wanted)
        self._advance()
        return token

    def expect(self, *choices: str) -> None:
        self._take(self.next in choices, " or ".join(choices))

    def quoted(self) -> str:
        token = self._take(len(self.next) > 1 and self.next[0] == '"', "text in quotes")
        return re.sub(r'\\(["\\])', r"\1", token[1:-1])

    def whole(self, wanted: str, most: int = MOST_PAYOFFS) -> int:
        valid = re.fullmatch("[0-9]{1,18}", self.next) is not None and int(self.next) <= most
        return int(self._take(valid, f"{wanted}, at most {most:,}"))

    def number(self) -> float:
        try:
            number = parse_number(self.next)
        except ValueError:
            self._unexpected("a finite payoff")
        self._advance()
        return number

    def braced[T](self, read: Callable[[], T]) -> list[T]:
        self.expect("{")
        items: list[T] = []
        while self.next != "}":
            if len(items) == MOST_PAYOFFS:
                self.fail(f"a list may have at most {MOST_PAYOFFS:,} items")
            items.append(read())
        self._advance()
        return items

    def last_numbers(self, count: int) -> Float[np.ndarray, "count"]:
        """The `count` payoffs that end the file."""
        words = self._text[self._match.start(1) :].replace(",", " ").split(maxsplit=count)
        if len(words) == count and (plain := parse_plain(words)) is not None:
            return plain
        return np.array(array("d", self.last(count, self.number, "payoffs")))

    def last[T](self, count: int, read: Callable[[], T], kind: str) -> Iterator[T]:
        """The `count` items that end the file."""
        for found in range(count):
            if not self.next:
                self.fail(f"the game needs {count:,} {kind}, but the file ends after {found:,}")
            yield read()
        if self.next:
            self.fail(
                f"the game needs {count:,} {kind}, but {reprlib.repr(self.next)} follows them"
            )


def _outcome(tokens: _Tokens) -> tuple[float, float]:
    tokens.expect("{")
    tokens.quoted()
    payoffs = tokens.number(), tokens.number()
    tokens.expect("}")
    return payoffs


def _check_constant_sum(payoffs: Float[np.ndarray, "A B 2"]) -> None:
    if odd := unequal_sums(payoffs.reshape(-1, 2)):
        cols = payoffs.shape[1]
        here, there = (f"{x:.15g} at strategies ({i // cols + 1}, {i % cols + 1})" for i, x in odd)
        raise ValueError(f"the game is not constant-sum: the payoffs add up to {here}, but {there}")
