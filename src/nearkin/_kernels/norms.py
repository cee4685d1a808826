"""How the differences between two rows, column by column, become one number.

Each column gives a *term*, the terms add up to a *total*, and its ``root`` is the length.
"""

import math
from typing import Any, NamedTuple

from nearkin._kernels.compile import compiled
from nearkin._kernels.ir.values import F32, I32, Value

#: Bounds the relative error of a coordinate of a float32 point: twice float32's rounding.
POINT_ERROR = 2.0**-23


class Norm(NamedTuple):
    """The sum of absolute differences. Other norms override some of its steps."""

    p: Any
    columns: Any
    coefficients: Any = None

    def emit_term(self, difference: Value) -> Value:
        return abs(difference)

    def emit_add(self, total: Value, term: Value) -> Value:
        return total + term

    def emit_score_step(self, total: Value, difference: Value) -> Value:
        """Add a difference to a float32 score. It may understate the term, never overstate it."""
        return self.emit_add(total, self.emit_term(difference))

    def emit_overlap(self, total: Value, x: Value, q: Value) -> Value:
        """For sparse points: add the term of a shared column, less the two that it replaces."""
        return total + (self.emit_term(x - q) - self.emit_term(x) - self.emit_term(q))

    def emit_from_overlap(self, overlap: Value, own_x: Value, own_q: Value) -> Value:
        """For sparse points: return the total of a pair from its overlap and each one's own."""
        return (overlap + own_x + own_q).at_least(0)

    @compiled
    def root(self, total: float) -> float:
        """Return the length whose terms add up to ``total``."""
        return total

    @compiled
    def max_total(self, length: float, slack: float) -> float:
        """Return the largest total of a vector within ``slack`` of one of this length."""
        return length + slack


class L1(Norm):
    pass


class LInfinity(Norm):
    def emit_add(self, total: Value, term: Value) -> Value:
        return term.at_least(total)


class Mismatches(Norm):
    """Counts unequal columns. Equal numbers round alike, so rounding needs no slack."""

    def emit_term(self, difference: Value) -> Value:
        return difference.like(1).where(abs(difference) > 0, 0)

    @compiled
    def max_total(self, length: float, slack: float) -> float:
        return length


class L2(Norm):
    def emit_term(self, difference: Value) -> Value:
        return difference * difference

    def emit_score_step(self, total: Value, difference: Value) -> Value:
        return difference.times_plus(difference, total)

    def emit_overlap(self, total: Value, x: Value, q: Value) -> Value:
        return x.times_plus(q * -2, total)

    @compiled
    def root(self, total: float) -> float:
        return math.sqrt(total)

    @compiled
    def max_total(self, length: float, slack: float) -> float:
        return (length + slack) * (length + slack)


class L2WithNaN(L2):
    """A column that either row lacks adds nothing."""

    def emit_term(self, difference: Value) -> Value:
        return (difference * difference).at_least(0)

    def emit_score_step(self, total: Value, difference: Value) -> Value:
        return total + self.emit_term(difference)


class Lp(Norm):
    #: The largest (1 + f) / 2**f for f in [0, 1] is 1.06148; the rest covers float32 rounding.
    OVERSHOOT = 1.0625

    def emit_term(self, difference: Value) -> Value:
        return abs(difference) ** self.p

    def emit_score_step(self, total: Value, difference: Value) -> Value:
        """Add a lower bound of the power, from five vector instructions.

        The bits of 2**e * (1 + f), read as an integer, are linear in e + f, which is at most
        the logarithm. Scaling that by p and reading it back as a float turns 2**(e + f) into
        2**e * (1 + f), too large by less than OVERSHOOT. A zero difference reads as 2**-127, which
        every query's slack covers.
        """
        one = 127.0 * 2**23
        bits = abs(difference).view(I32).to(F32).times_plus(self.p, (self.p - 1) * -one)
        power = bits.at_least(0).at_most(2 * one).to(I32).view(F32)
        return power.times_plus(1 / self.OVERSHOOT, total)

    @compiled
    def root(self, total: float) -> float:
        return total ** (1 / self.p)

    @compiled
    def max_total(self, length: float, slack: float) -> float:
        if self.p >= 1:
            return (length + slack) ** self.p
        # No triangle inequality, but (a + b)**p <= a**p + b**p in each column.
        return length**self.p * (1 + POINT_ERROR**self.p) + self.columns * slack**self.p
