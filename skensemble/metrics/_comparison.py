"""The result of comparing two models, whatever the scores came from."""

import math
from dataclasses import dataclass
from typing import Literal

from .._inputs.parameters import real
from ._interval import Interval

Verdict = Literal["a", "b", "equivalent", "inconclusive"]
TOLERANCE = real(0)


@dataclass(frozen=True)
class Comparison:
    """Whether one model is better than another. It prints as a sentence.

    Attributes
    ----------
    difference : Interval
        The score of a less that of b.
    pvalue : float
        The two-sided p-value for no difference.
    verdict : {"a", "b", "equivalent", "inconclusive"}
        "a" or "b" if the whole interval says that this model is better by more
        than the tolerance, and "equivalent" if it lies within the tolerance.
    tolerance : float
        The largest difference that does not matter.
    """

    difference: Interval
    pvalue: float
    verdict: Verdict
    tolerance: float

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        by = f" by more than {self.tolerance:g}" if self.tolerance else ""
        finding = {
            "a": f"a is better than b{by}",
            "b": f"b is better than a{by}",
            "equivalent": f"a and b are equivalent, to within {self.tolerance:g}",
            "inconclusive": f"Inconclusive whether a or b is better{by}",
        }[self.verdict]
        if math.isnan(self.difference.mean):
            return f"{finding}. {self.difference}"
        p = f"p = {write_pvalue(self.pvalue)}".replace("= <", "<")
        return f"{finding}: a − b = {self.difference:{spec}}, {p}"


def judge(difference: Interval, pvalue: float, tolerance: float) -> Comparison:
    """Give the verdict on a difference."""
    verdict: Verdict = "inconclusive"
    if difference.low > tolerance:
        verdict = "a"
    elif difference.high < -tolerance:
        verdict = "b"
    # No sample shows that two models are exactly equal.
    elif tolerance and -tolerance <= difference.low and difference.high <= tolerance:
        verdict = "equivalent"
    return Comparison(difference, pvalue, verdict, tolerance)


def write_pvalue(pvalue: float) -> str:
    """Write a p-value as papers do."""
    return "< 0.001" if pvalue < 0.001 else f"{pvalue:.2g}"
