"""How the gaps between two rows, column by column, become one number.

Methods on ``Value`` emit IR, for scalars and vectors alike; Numba compiles the others.
"""

import math
from typing import Any, NamedTuple

from nearkin._kernels.compile import by_class
from nearkin._kernels.vectors import F32, I32, Value

#: Bounds the relative error of a coordinate of a float32 point: twice float32's rounding.
POINT_ERROR = 2.0**-23


@by_class
def root(norm: Any, total: float) -> float:
    """Return the length whose terms add up to ``total``."""
    raise NotImplementedError


@by_class
def most(norm: Any, length: float, slack: float) -> float:
    """Return the largest total of a vector within ``slack`` of one of this length."""
    raise NotImplementedError


class Norm(NamedTuple):
    """The sum of absolute gaps, which other norms vary."""

    p: Any
    columns: Any

    def term(self, gap: Value) -> Value:
        return abs(gap)

    def add(self, total: Value, term: Value) -> Value:
        return total + term

    def accumulate(self, total: Value, gap: Value) -> Value:
        """Add a gap to a float32 score. It may understate the term, never overstate it."""
        return self.add(total, self.term(gap))

    def add_overlap(self, total: Value, x: Value, q: Value) -> Value:
        """Add what sharing a column changes in two points' totals against the origin."""
        return total + (self.term(x - q) - self.term(x) - self.term(q))

    def root(self, total: float) -> float:
        return total

    def most(self, length: float, slack: float) -> float:
        return length + slack


class Absolutes(Norm):
    pass


class Largest(Norm):
    def add(self, total: Value, term: Value) -> Value:
        return term.at_least(total)


class Mismatches(Norm):
    """Counts unequal columns. Equal numbers round alike, so rounding needs no slack."""

    def term(self, gap: Value) -> Value:
        return gap.like(1).where(abs(gap) > 0, 0)

    def most(self, length: float, slack: float) -> float:
        return length


class Squares(Norm):
    def term(self, gap: Value) -> Value:
        return gap * gap

    def accumulate(self, total: Value, gap: Value) -> Value:
        return gap.times_plus(gap, total)

    def add_overlap(self, total: Value, x: Value, q: Value) -> Value:
        return x.times_plus(q * -2, total)

    def root(self, total: float) -> float:
        return math.sqrt(total)

    def most(self, length: float, slack: float) -> float:
        return (length + slack) * (length + slack)


class PresentSquares(Squares):
    """Squares, with a missing gap taken as zero."""

    def term(self, gap: Value) -> Value:
        return (gap * gap).at_least(0)

    def accumulate(self, total: Value, gap: Value) -> Value:
        return total + self.term(gap)


class Powers(Norm):
    #: The largest (1 + f) / 2**f for f in [0, 1] is 1.06148; the rest covers float32 rounding.
    OVERSHOOT = 1.0625

    def term(self, gap: Value) -> Value:
        return abs(gap) ** self.p

    def accumulate(self, total: Value, gap: Value) -> Value:
        """Add a lower bound of the power, from five vector instructions.

        The bits of 2**e * (1 + f), read as an integer, are linear in e + f, which is at most
        the logarithm. Scaling that by p and reading it back as a float turns 2**(e + f) into
        2**e * (1 + f), too large by less than OVERSHOOT. A zero gap reads as 2**-127, which
        every query's slack covers.
        """
        one = 127.0 * 2**23
        bits = abs(gap).view(I32).to(F32).times_plus(self.p, (self.p - 1) * -one)
        power = bits.at_least(0).at_most(2 * one).to(I32).view(F32)
        return power.times_plus(1 / self.OVERSHOOT, total)

    def root(self, total: float) -> float:
        return total ** (1 / self.p)

    def most(self, length: float, slack: float) -> float:
        if self.p >= 1:
            return (length + slack) ** self.p
        # No triangle inequality, but (a + b)**p <= a**p + b**p in each column.
        return length**self.p * (1 + POINT_ERROR**self.p) + self.columns * slack**self.p
