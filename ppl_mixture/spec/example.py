"""The built-in example: two components that overlap, with unequal variances."""

import numpy as np

from ppl_mixture.spec.mixture import Mixture

MU, SIGMA2, WEIGHT = (-1.5845629, 0.9948023), (2.9613410, 0.9493493), (0.4326397, 0.5673603)


def example_data(n: int = 1000, seed: int = 0) -> np.ndarray:
    """Draw the built-in example's data, from 0.43 N(-1.58, variance 2.96) + 0.57 N(0.99, variance 0.95).

    Parameters
    ----------
    n : int
        How many values.
    seed : int
        Each seed gives another data set.

    Returns
    -------
    numpy.ndarray
        The values.

    Examples
    --------
    >>> from ppl_mixture import example_data
    >>> example_data(300).shape
    (300,)
    """
    return Mixture(2).simulate(n, mu=MU, sigma2=SIGMA2, weight=WEIGHT, seed=seed).x
