"""Names in messages, and options that must be one of a few names."""

from collections.abc import Collection, Iterable

from ppl_mixture.support.errors import InputError

_NAMES_LISTED = 20


def listed(names: Iterable[object]) -> str:
    shown = [repr(str(name)) for name in names]
    more = f" and {len(shown) - _NAMES_LISTED:,} more" if len(shown) > _NAMES_LISTED else ""
    return ", ".join(shown[:_NAMES_LISTED]) + more


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listed(choices)}, not {value!r}.")
    return value
