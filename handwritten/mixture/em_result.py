"""Where EM ended: the result of the compiled `em` and of the textbook's."""

from dataclasses import dataclass

import numpy as np

from ppl_mixture.spec.mixture import Mixture


@dataclass(frozen=True, eq=False)
class EMFit:
    """Each parameter has an entry per component, known and shared ones too."""

    mu: np.ndarray
    sigma2: np.ndarray
    weight: np.ndarray
    log_likelihood: float
    """Of all the data."""
    bic: float
    trace: np.ndarray
    """The objective at the start and after each iteration: the log likelihood, or the log posterior."""
    converged: bool
    variance_floor: float | None
    """The limit that kept a variance from collapsing onto a few points, if one had to."""
    model: Mixture

    @property
    def iterations(self) -> int:
        return len(self.trace) - 1
