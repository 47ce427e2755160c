"""Which of the user's own lines a call runs."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from comparisons.validation.samplers.users_code import in_users_file

LATE = 1_024
"""A loop is checked for at least this many iterations."""


def jumps_taken(call: Callable[[], Any]) -> Counter[tuple[Any, int, int]]:
    """How often each line follows each other. Libraries do not count: they spend theirs on setting up."""
    jumps: Counter[tuple[Any, int, int]] = Counter()

    def entered(frame: Any, event: str, argument: Any) -> Any:
        code, last = frame.f_code, 0

        def stepped(frame: Any, event: str, argument: Any) -> Any:
            nonlocal last
            jumps[code, last, frame.f_lineno] += 1
            last = frame.f_lineno
            return stepped

        return stepped if in_users_file(code) else None

    previous = sys.gettrace()
    sys.settrace(entered)
    try:
        call()
    finally:
        sys.settrace(previous)
    return jumps


def settled_length(run: Callable[[int], Any], longest: int) -> int:
    """A length whose second half comes after all the code that a run of `longest` iterations reaches."""
    reached, length = jumps_taken(lambda: run(longest)).keys(), LATE
    while length < 2 * longest and not reached <= jumps_taken(lambda: run(length // 2)).keys():  # noqa: B023
        length *= 2
    return length
