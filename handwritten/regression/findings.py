"""Is what Newton's method reached an ordinary maximum? If not, what is it, and which estimates still hold?"""

import math

import numpy as np
import pandas as pd

from handwritten.regression.basis import Basis, covariance_root
from handwritten.regression.cholesky import root_of_inverse
from handwritten.regression.estimates import Estimates
from handwritten.regression.families import by_row
from handwritten.regression.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT
from handwritten.regression.newton import Ascent
from handwritten.regression.scoring import Likelihood
from handwritten.regression.separation import find_separation, terms_that_separate_alone
from ppl_mixture.support.errors import listed

type Findings = dict[str, str]
"""A sentence for each of "separation", "boundary" and "not converged" that applies."""

_EXPONENTIAL_LINKS = (LOG, LOGIT, PROBIT, CLOGLOG)
_STILL_MOVING = 1e-3
_PERFECT = 1e-8
_NO_WALD = "No standard error or Wald test is valid."


def examine(
    model: Likelihood,
    basis: Basis,
    ascent: Ascent,
    information: np.ndarray,
    rows: pd.Index,
    floor: float,
    quasi: bool,
) -> tuple[Estimates, Findings]:
    theta = ascent.theta
    if _is_plainly_a_maximum(model, basis, ascent):
        return basis.estimates(theta, root_of_inverse(information)), {}

    findings: Findings = {}
    sides = _sides(model, ascent, floor)
    separation = find_separation(basis, sides)
    running = separation.rows if separation else _still_running(model, ascent)
    flat = basis.flat_without(running) if running.any() else np.empty((len(basis.design.columns), 0))
    root = covariance_root(information, basis.theta_of(flat), basis.sizes)
    runaways = listed(basis.design.names[flat.any(axis=1)])
    if separation:
        causes = terms_that_separate_alone(basis.design, sides, flat.any(axis=1))
        cause = f"Separation by {listed(causes)}" if causes else "Separation"
        findings["separation"] = (
            f"{cause}: {some_rows(running, rows)} can be predicted perfectly, so the likelihood has no "
            f"maximum. There is no finite estimate, standard error or Wald test for {runaways}. Merge "
            f"levels or drop the term{'' if quasi else ', or use a likelihood-ratio test or a prior'}."
        )
    elif flat.size:
        findings["boundary"] = (
            f"The fit is on the boundary: in {some_rows(running, rows)} the mean runs to the end of what "
            f"the link can reach. There is no finite estimate for {runaways}. Choose another link."
        )
    if (on_edge := model.rows_on_the_edge(theta)).any():
        root = np.full_like(root, np.nan)
        findings["boundary"] = (
            f"The fit is on the boundary: in {some_rows(on_edge, rows)} the mean is at the end of its range. "
            f"{_NO_WALD} The canonical link has no such boundary."
        )
    elif failure := convergence_failure(ascent, root):
        root = np.full_like(root, np.nan)
        findings["not converged"] = failure
    heading = separation.direction if separation else basis.coefficients(ascent.last_step)
    return basis.with_escapes(basis.estimates(theta, root), flat, heading), findings


def convergence_failure(ascent: Ascent, root: np.ndarray) -> str | None:
    if not ascent.converged:
        return (
            f"The fit did not converge in {len(ascent.history) - 1} iterations; the coefficients are only "
            f"the last ones tried. {_NO_WALD} Raise max_iterations, or try another link or a smaller model."
        )
    if np.isnan(root).any():
        return f"The fit did not converge to one point: the likelihood is flat. {_NO_WALD} Drop a term."
    return None


def some_rows(chosen: np.ndarray, rows: pd.Index) -> str:
    count = int(chosen.sum())
    if count in (1, len(rows)):
        return f"row {rows[chosen.argmax()]}" if count == 1 else f"all {count:,} rows"
    return f"{count:,} of the {len(rows):,} rows (the first is row {rows[chosen.argmax()]})"


def _is_plainly_a_maximum(model: Likelihood, basis: Basis, ascent: Ascent) -> bool:
    """On the way to infinity each step still moves some row's predictor by about 1. This bounds all rows."""
    if not ascent.converged or ascent.singular:
        return False
    if model.link.code == IDENTITY == model.family.canonical_link:
        return True
    if model.link.code not in _EXPONENTIAL_LINKS or (model.link.code == LOG and model.family.means[1] == 1):
        return False
    return np.abs(ascent.last_step).dot(basis.sizes) * math.sqrt(len(model.y)) < _STILL_MOVING


def _sides(model: Likelihood, ascent: Ascent, floor: float) -> np.ndarray:
    """The way in which each row's predictor would have to run for its mean to reach its response."""
    sides = np.zeros(len(model.y))
    for mean, edge in model.edges().items():
        if math.isinf(edge) and mean in model.family.means:
            sides[model.y == mean] = math.copysign(1, edge)
    if ascent.converged:  # Then any separated row is already fitted all but perfectly.
        deviances = by_row(model.family.code, model.link.code, model.kappa, model.y, model.eta(ascent.theta))[
            2
        ]
        sides[model.weights * deviances > _PERFECT * (ascent.deviance + floor)] = 0
    return sides


def _still_running(model: Likelihood, ascent: Ascent) -> np.ndarray:
    """Rows whose mean has all but reached an end that the link puts at infinity."""
    mu = by_row(model.family.code, model.link.code, model.kappa, model.y, model.eta(ascent.theta))[0]
    running = np.zeros(len(mu), dtype=bool)
    if ascent.converged and model.link.code != IDENTITY:
        moved = np.abs(ascent.last_step @ model.columns) > _STILL_MOVING * np.abs(model.eta(ascent.theta))
        near_an_end = (np.abs(mu) < 1e-5 * np.abs(model.y).mean()) | (np.abs(mu - model.link.means[1]) < 1e-5)
        running = near_an_end & (moved | ascent.singular)
    return running
