"""The three answers."""

from enum import StrEnum


class Verdict(StrEnum):
    """Each equals its name as a string."""

    AGREE = "agree"
    DISAGREE = "disagree"
    INCONCLUSIVE = "inconclusive"

    def __repr__(self) -> str:
        return repr(self.value)
