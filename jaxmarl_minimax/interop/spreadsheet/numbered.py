"""How much a row or column of numbers looks like labels, such as years, bids or 0, 1, 2."""

import math

import numpy as np
from jaxtyping import Float

from jaxmarl_minimax.interop.spreadsheet.cells import rough_value, split_unit

SAMPLE = 30  # rows and columns enough to judge by
_FEWEST_PAYOFFS = 3


class Line:
    """`cells`, set against the `payoffs` that they would label, in lines parallel to them."""

    def __init__(self, cells: list[str], payoffs: list[list[str]]) -> None:
        self.cells, self._values = cells, _values(cells)
        self._payoff_cells = [cell for line in payoffs for cell in line if cell]
        self._payoffs = (values := _values(self._payoff_cells))[np.isfinite(values)]
        self._first_steps = np.concatenate([[], *(np.diff(_values(x)) for x in payoffs[:2])])
        steps = np.diff(self._values)
        self._step = steps[0] if len(steps) and np.allclose(steps, steps[0], atol=0) else 0
        self._rises = bool((steps > 0).all() and self._values[0] >= 0)

        self.distinct = len(set(cells)) == len(cells)
        self.counts = self._values[0] in (0, 1) and (self._step == 1 or len(cells) == 1)
        self.orderly = self._rises or (len(cells) > 2 and self._step != 0)

    def stands_out(self, limit: float) -> bool:
        return self.orderly and len(self.cells) > 1 and self.chance() < limit

    def chance(self, expected: bool = False) -> float:
        """Roughly how often payoffs would look this much like labels, by coincidence.

        Where labels are `expected`, a low chance decides the matter instead of raising a question.
        Then it counts that they merely rise, and a few payoffs prove less about notation.
        """
        if len(self._payoffs) < (1 if expected else _FEWEST_PAYOFFS):
            return 1
        notation = self._notation(doubt=int(expected))
        if self._continues_a_pattern() and not expected:
            return notation
        order = 1 / math.factorial(len(self.cells)) if expected and self._rises else 1
        return notation * min(order, self._spacing(), self._roundness()) * self._separation()

    def _spacing(self) -> float:
        """The chance of equal steps; less if they are 1, or start from 0 or from one step."""
        if not self._step:
            return 1
        levels = np.unique(np.concatenate([self._values, self._payoffs]))
        choices = np.ptp(levels) / np.diff(levels).min() + 1
        free = int(abs(self._step) != 1) + (self._values[0] not in (0, self._step))
        return choices ** (free - len(self.cells))

    def _roundness(self) -> float:
        """The chance that all are multiples of 5, 10 or the like."""
        if (self._values % 5).any() or not (unit := math.gcd(*map(int, self._values))):
            return 1
        return max(np.mean(self._payoffs % unit == 0), 1 / unit) ** len(self.cells)

    def _separation(self) -> float:
        """The chance that all lie beyond the payoffs."""
        apart = self._values.min() > self._payoffs.max() or self._values.max() < self._payoffs.min()
        return 1 / math.comb(len(self.cells) + len(self._payoffs), len(self.cells)) if apart else 1

    def _notation(self, doubt: int) -> float:
        """The chance that all are written alike, such as with no decimals or with no `%`."""
        if len(notations := set(map(_notation, self.cells))) > 1 or notations == {("", False)}:
            return 1
        alike = sum(_notation(cell) in notations for cell in self._payoff_cells)
        return ((alike + doubt) / (len(self._payoff_cells) + doubt)) ** len(self.cells)

    def _continues_a_pattern(self) -> bool:
        """In games such as i * j and |i - j|, the lines that follow have equal steps too."""
        count = len(self.cells) - 1
        steps = abs(self._first_steps[:count]) if count > 1 else self._first_steps
        _, repeats = np.unique(steps, return_counts=True, equal_nan=False)
        # Two numbers have one step, which in i * j grows evenly from line to line.
        grows = count == 1 and np.array_equal(steps, self._step * np.array([2, 3]))
        reach = np.ptp(np.concatenate([self._values, self._payoffs]))
        regular = repeats.max(initial=0) > max(len(steps) / 2, 1)
        return bool((regular or grows) and reach <= 3 * np.ptp(self._payoffs))


def _values(cells: list[str]) -> Float[np.ndarray, "N"]:
    """Kept in a range in which no difference or ratio overflows."""
    values = np.clip(list(map(rough_value, cells)), -1e100, 1e100)
    return np.where(abs(values) < 1e-100, 0, values)


def _notation(cell: str) -> tuple[str, bool]:
    """A cell's unit, and whether it is a whole number."""
    numeral, unit = split_unit(cell)
    return unit, numeral[1:].isdecimal() if numeral[:1] in "-+" else numeral.isdecimal()
