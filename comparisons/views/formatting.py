"""Numbers as a reader wants them."""

import math

NO_VALUE = "\u2013"
# Between these powers of ten a number is written out. Beyond, its zeros would hide it, or exceed a double.
_SMALLEST, _LARGEST = -5, 15
# The same for the last digit of an estimate.
_FINEST, _COARSEST = -8, 12


def number(value: float | None, digits: int = 3) -> str:
    """To `digits` significant digits, but never cutting digits off before the point."""
    if value is None or math.isnan(value):
        return NO_VALUE
    if math.isinf(value) or value == 0:
        return f"{value:g}"
    magnitude = math.floor(math.log10(abs(value)))
    if not _SMALLEST < magnitude < _LARGEST:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(digits - 1 - magnitude, 0)}f}"


def estimate(value: float, error: float) -> str:
    """Down to the first digit that its `error` affects, so that 1e9 + 3.2 keeps its 3.2."""
    if not (math.isfinite(value) and math.isfinite(error) and error > 0):
        return number(value, 4)
    last = math.floor(math.log10(error))
    if _FINEST < last < _COARSEST and abs(value) < 10.0**_LARGEST:
        return f"{value:z.{max(-last, 0)}f}"
    digits = math.floor(math.log10(abs(value) or error)) - last + 1
    return number(value, min(max(digits, 2), 16)).replace(",", "")


def count(value: float | None) -> str:
    """Rounded down, so that an ESS of 399.7 does not read as 400."""
    return NO_VALUE if value is None or not math.isfinite(value) else f"{math.floor(value):,}"


def shortened(text: str, length: int) -> str:
    """Cut in the middle: the end of a name often holds its index."""
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}\u2026{text[-half:]}"


def versions_text(packages: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in packages.items())
