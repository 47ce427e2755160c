"""Seeds: every run has one, so that every run can be repeated."""

import secrets

from ppl_mixture.support.errors import whole_number


def resolve_seed(seed: int | None) -> int:
    """Return the user's seed, or a fresh one that is short enough to retype."""
    return secrets.randbits(31) if seed is None else whole_number("seed", seed, 0)
