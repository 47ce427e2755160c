"""Is what Newton's method reached an ordinary maximum? If not, what is it, and which estimates still hold?"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.linalg

from handwritten.regression.basis import Basis
from handwritten.regression.estimates import Estimates
from handwritten.regression.families import BINOMIAL, CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT
from handwritten.regression.newton import FitOptions, NewtonRun
from handwritten.regression.normal_equations import root_of_inverse
from handwritten.regression.search import Climb
from handwritten.regression.separation import find_separation, terms_that_separate_alone
from ppl_mixture.support.errors import listed

type Findings = dict[str, str]
"""A sentence for each of "separation", "boundary" and "not converged" that applies."""

_EXPONENTIAL_LINKS = (LOG, LOGIT, PROBIT, CLOGLOG)
_STILL_MOVING = 1e-3  # A predictor's last step: far less at a peak, and about 1 on the way to infinity.
_PERFECT = 1e-8  # Of the deviance. Once Newton's method has stopped, a separated row has far less.
_NEAR_AN_END = 1e-5  # Of a typical response: as near as a mean gets before Newton's method stops.
_NO_WALD = "No standard error or Wald test is valid."


def examine(found: Climb, options: FitOptions, quasi: bool = False) -> tuple[Estimates, Findings]:
    """The estimates with their covariance, and whatever makes them no ordinary ones."""
    model, basis, ascent, _ = found
    theta, information, rows = ascent.theta, ascent.information, basis.design.rows
    if not model.is_canonical:
        information = model.objective()(theta, options.observed_errors)[2]
    if _is_plainly_a_maximum(found):
        return basis.estimates(theta, root_of_inverse(information)), {}

    findings: Findings = {}
    sides = _sides(found)
    separation = find_separation(basis, sides)
    running = separation.rows if separation else _still_running(found)
    flat = basis.flat_without(running)
    root = covariance_root(information, [basis], [flat])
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
        findings["not converged"], root = failure, np.full_like(root, np.nan)
    heading = separation.direction if separation else basis.coefficients(ascent.last_step)
    return basis.estimates(theta, root, flat, heading), findings


def covariance_root(information: np.ndarray, bases: Sequence[Basis], flats: list[np.ndarray]) -> np.ndarray:
    """A root of the inverse information, with one parameter held fixed for each flat direction."""
    if not any(flat.size for flat in flats):
        return root_of_inverse(information)
    flat = scipy.linalg.block_diag(*map(Basis.theta_of, bases, flats))
    sizes = np.concatenate([basis.sizes for basis in bases])
    free = np.sort(scipy.linalg.qr(flat.T * sizes, mode="r", pivoting=True)[1][flat.shape[1] :])
    return np.eye(len(information))[:, free] @ root_of_inverse(information[np.ix_(free, free)])


def convergence_failure(ascent: NewtonRun, root: np.ndarray) -> str | None:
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


def _is_plainly_a_maximum(found: Climb) -> bool:
    """On the way to infinity each step still moves some row's predictor by about 1. This bounds all rows."""
    model, basis, ascent, _ = found
    if not ascent.converged or ascent.singular:
        return False
    if model.link not in _EXPONENTIAL_LINKS or (model.link == LOG and model.family == BINOMIAL):
        return model.link == IDENTITY and model.is_canonical
    return np.abs(ascent.last_step).dot(basis.sizes) * math.sqrt(len(model.y)) < _STILL_MOVING


def _sides(found: Climb) -> np.ndarray:
    """The way in which each row's predictor would have to run for its mean to reach its response."""
    model, _, ascent, floor = found
    sides = np.zeros(len(model.y))
    for mean, edge in model.kind.edges(model.g).items():
        if math.isinf(edge) and mean in model.kind.means:
            sides[model.y == mean] = math.copysign(1, edge)
    if ascent.converged:  # Then any separated row is already fitted all but perfectly.
        deviances = model.weights * model.by_row(model.eta(ascent.theta))[2]
        sides[deviances > _PERFECT * (ascent.deviance + floor)] = 0
    return sides


def _still_running(found: Climb) -> np.ndarray:
    """Rows whose mean has all but reached an end that the link puts at infinity."""
    model, _, ascent, _ = found
    mu = model.by_row(eta := model.eta(ascent.theta))[0]
    moved = np.abs(ascent.last_step @ model.x) > _STILL_MOVING * np.abs(eta)
    near_0 = np.abs(mu) < _NEAR_AN_END * np.abs(model.y).mean()
    near_an_end = near_0 | np.isclose(mu, model.g.means[1], rtol=0, atol=_NEAR_AN_END)
    return near_an_end & (moved | ascent.singular) & (ascent.converged and model.link != IDENTITY)
