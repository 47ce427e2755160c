"""Separation: a direction of the coefficients that fits some rows ever better and no row worse.

Along it the likelihood rises for ever, so there is no maximum. Whether one exists is a linear programme.
"""

from typing import NamedTuple

import numpy as np

from handwritten.regression.basis import Basis, basis_for
from ppl_mixture.spec.regression.design import Design

_MOVES = 1e-7  # A row's gain along a direction of length 1: less is within the solver's error.
_NO_LENGTH = 1e-12  # Of a row of orthonormal columns: it is 0 but for rounding.
_FEASIBLE = 1e-10  # The tightest tolerance that the solver takes.
_CONSTRAINTS_AT_ONCE = 200  # A programme of this size takes milliseconds.
_TERMS_TRIED_ALONE = 30  # Each costs a programme, and only sharpens the message.


class Separation(NamedTuple):
    rows: np.ndarray
    """Which rows are fitted perfectly in the limit."""
    direction: np.ndarray


def find_separation(basis: Basis, sides: np.ndarray) -> Separation | None:
    """`sides` is +1 or -1 for a row that gains as its linear predictor runs that way, and 0 for the rest."""
    candidates = sides != 0
    if not (flat := basis.flat_without(candidates)).size:
        return None
    gains = (flat.T @ basis.design.columns)[:, candidates].T * sides[candidates, None]
    # Orthonormal columns and rows of length 1 leave the answer as it is, and give the tolerance a meaning.
    to_flat = np.linalg.pinv(np.linalg.qr(gains, mode="r"))
    gains = gains @ to_flat
    lengths = np.linalg.norm(gains, axis=1)
    gains /= np.where(lengths > _MOVES * np.median(lengths) + _NO_LENGTH, lengths, np.inf)[:, None]

    separated, direction = np.zeros(len(gains), dtype=bool), np.zeros(gains.shape[1])
    while not separated.all():
        best = _best_direction(gains, gains[~separated].mean(axis=0))
        if not (found := ~separated & (gains @ best > _MOVES)).any():
            break
        separated, direction = separated | found, direction + best
    candidates[candidates] = separated
    return Separation(candidates, flat @ to_flat @ direction) if separated.any() else None


def terms_that_separate_alone(design: Design, sides: np.ndarray, diverging: np.ndarray) -> list[str]:
    """Once the rows are all separated every coefficient runs off. These terms are the cause."""
    suspects = [term for term, places in design.terms.items() if diverging[places].any()]
    if not 1 < len(suspects) <= _TERMS_TRIED_ALONE:
        return suspects
    # A term whose columns are all 0 is aliased and never a suspect, so each has a basis.
    return [term for term in suspects if find_separation(basis_for(design.only([term])), sides)] or suspects


def _best_direction(gains: np.ndarray, aim: np.ndarray) -> np.ndarray:
    """Maximise aim'd with gains @ d >= 0 and |d| <= 1.

    Few rows bind, so they are added as they are broken.
    """
    from scipy.optimize import linprog  # Slow to import, and seldom needed.

    binding = np.zeros(len(gains), dtype=bool)
    binding[:: max(len(gains) // _CONSTRAINTS_AT_ONCE, 1)] = True
    tolerances = {"primal_feasibility_tolerance": _FEASIBLE, "dual_feasibility_tolerance": _FEASIBLE}
    while True:
        rows = gains[binding]
        best = linprog(-aim, A_ub=-rows, b_ub=np.zeros(len(rows)), bounds=(-1, 1), options=tolerances).x
        if best is None:
            return np.zeros(len(aim))
        margins = np.where(binding, 0, gains @ best)
        broken = np.argsort(margins)[:_CONSTRAINTS_AT_ONCE]
        if margins[broken[0]] > -_FEASIBLE:
            return best
        binding[broken[margins[broken] < 0]] = True
