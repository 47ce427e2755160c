"""Small pieces of the sentences in verdicts and messages."""

import difflib
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


def listing(items: Sequence[object], most: int = 4) -> str:
    words = [str(item) for item in items[:most]] + [f"{len(items) - most} more"] * (len(items) > most)
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def near_matches(name: str, candidates: Iterable[str]) -> list[str]:
    by_folded = {candidate.casefold(): candidate for candidate in candidates}
    folded = name.casefold()
    matches = difflib.get_close_matches(folded, by_folded, cutoff=0.5)
    matches += [other for other in by_folded if other.startswith(folded) or folded.startswith(other)]
    return [by_folded[match] for match in dict.fromkeys(matches)]


def rounded_up(value: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(0, math.floor(math.log10(max(value, 1))) - 1)
    return int(math.ceil(value / unit) * unit)


def to_precision(value: float, sd: float) -> str:
    """A value, with the digits that its uncertainty supports."""
    if not (math.isfinite(value) and math.isfinite(sd) and sd > 0 and value):
        return f"{value:.4g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(sd)) + 2
    return f"{value:#.{min(max(digits, 2), 15)}g}".replace(".e", "e").rstrip(".")


def show(value: Any) -> str:
    if not isinstance(value, np.ndarray | np.generic):
        return repr(value)
    return np.array2string(
        np.asarray(value), precision=5, threshold=24, max_line_width=10_000, separator=", "
    )
