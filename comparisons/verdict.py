"""The three answers."""

from enum import StrEnum
from typing import NamedTuple, Self


class Verdict(StrEnum):
    """Each equals its name as a string."""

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
