"""The column of numbers that a mixture is fitted to."""

import numpy as np
from numpy.typing import ArrayLike

from ppl_mixture.support.errors import InputError

# A fit holds the data about three times over, which for so many is 2.4 GB.
MAX_OBSERVATIONS = 100_000_000
# Variances, and their products with counts and prior settings, must stay within float64.
LARGEST = 1e50
SMALLEST_SPREAD = 1e-50


def as_observations(data: ArrayLike) -> np.ndarray:
    """Check the data, and return them as a float64 vector of our own."""
    try:
        if np.iscomplexobj(data):
            raise TypeError("they are complex")
        x = np.ma.filled(np.ma.array(data, dtype=float, order="C", copy=True), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The data must be real numbers: {error}.") from None
    if x.size and (x.ndim == 0 or x.size != max(x.shape)):
        raise InputError(f"The data must be one column of numbers, not an array of shape {x.shape}.")
    x = np.asarray(x).ravel()
    if x.size == 0:
        raise InputError("The data are empty. Give at least two different values.")
    if x.size > MAX_OBSERVATIONS:
        raise InputError(
            f"There are {x.size:,} values, past the limit of {MAX_OBSERVATIONS:,}. Take a sample."
        )
    if not -LARGEST <= x.min() <= x.max() <= LARGEST:
        index = int(np.argmin(np.abs(x) <= LARGEST))
        mend = "Rescale the data." if np.isfinite(x[index]) else "Remove missing and infinite values."
        raise InputError(f"The data hold {x[index]} at index {index}; the limit is ±{LARGEST:g}. {mend}")
    return x


def require_spread(x: np.ndarray) -> None:
    """Refuse data that give a default prior, or a maximum likelihood, no scale."""
    if x.min() == x.max():
        raise InputError(
            f"The data are constant: every value is {x[0]:g}. Give at least two different values."
        )
    if np.ptp(x) < SMALLEST_SPREAD * 1e10:
        raise InputError(f"The data span only {np.ptp(x):g}, under {SMALLEST_SPREAD * 1e10:g}. Rescale them.")
