"""The three answers."""

from enum import StrEnum
from typing import NamedTuple, Self


class Verdict(StrEnum):
    """One of the three answers: "agree", "disagree" or "inconclusive". Each equals its name as a string.

    Examples
    --------
    >>> from comparisons import Verdict
    >>> Verdict.AGREE == "agree"
    True
    """

    AGREE = "agree"
    DISAGREE = "disagree"
    INCONCLUSIVE = "inconclusive"

    def __repr__(self) -> str:
        return repr(self.value)


class Ruling(NamedTuple):
    """A verdict, its reason, and what to do next."""

    verdict: Verdict
    reason: str
    advice: str

    @classmethod
    def disagree(cls, reason: str, advice: str) -> Self:
        return cls(Verdict.DISAGREE, reason, advice)

    @classmethod
    def inconclusive(cls, reason: str, advice: str) -> Self:
        return cls(Verdict.INCONCLUSIVE, reason, advice)
