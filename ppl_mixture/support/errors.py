"""The one exception for bad input, and the checks that many functions share."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real

_NAMES_LISTED = 20  # About two lines of a message.
# A longer name is a row of data that was taken for a header.
_LONGEST_NAME = 60


class InputError(ValueError):
    """The error for bad input: a `ValueError` whose message names the value and how to mend it.

    Examples
    --------
    >>> from ppl_mixture import InputError, Mixture
    >>> try:
    ...     Mixture(0)
    ... except InputError as error:
    ...     print(error)
    components must be at least 1, not 0.
    """


def whole_number(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    """Return `value` as an int, if it is a whole number within the limits."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    number = int(value)
    if number < minimum:
        raise InputError(f"{name} must be at least {minimum:,}, not {number:,}.")
    if maximum is not None and number > maximum:
        raise InputError(f"{name} must be at most {maximum:,}, not {number:,}.")
    return number


def number_between(name: str, value: object, low: float, high: float = float("inf")) -> float:
    """Return `value` as a float, if it lies strictly between the limits."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        limits = f"above {low:g}" if high == float("inf") else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be a finite number {limits}, not {value!r}.")
    return float(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value`, if it is one of these names."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listed(choices)}, not {value!r}.")
    return value


def listed(names: Iterable[object]) -> str:
    """The first names, quoted, for a message."""
    shown = [repr(str(name)[:_LONGEST_NAME]) for name in names]
    more = f" and {len(shown) - _NAMES_LISTED:,} more" if len(shown) > _NAMES_LISTED else ""
    return ", ".join(shown[:_NAMES_LISTED]) + more
