"""The search for a GLM's maximum: where to start, and what to do when the climb jams."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from handwritten.regression import qr
from handwritten.regression.basis import Basis, basis_for, thinned_rows
from handwritten.regression.families import LOG, means_and_slopes, variance
from handwritten.regression.likelihood import Likelihood, likelihood_of
from handwritten.regression.newton import FitOptions, NewtonRun, best_of, maximise_likelihood
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.spec.regression.design import by_coefficient
from ppl_mixture.support.errors import InputError

_FEW_ITERATIONS = 10  # Enough for Newton's method near a peak.
_BARRIERS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-10)  # Each stage ends near the next one's peak.
# A deviance that is as good as 0: for counts, a part of one row's; else that of errors in the sixth digit.
_FLOOR_OF_COUNTS, _FLOOR_OF_MEASUREMENTS = 0.1, 1e-12


class Climb(NamedTuple):
    model: Likelihood
    basis: Basis
    ascent: NewtonRun
    floor: float


def climb(data: Dataset, family: str, options: FitOptions, kappa: float = math.inf) -> Climb:
    """Choose the columns to work on, and climb from the user's start, or else from our own."""
    design = data.design
    some = thinned_rows(design)
    sample = None if some is None else design.columns.take(some, axis=1)
    basis = basis_for(design, sample)
    model = likelihood_of(data, family, options.link, kappa, basis.columns)
    floor, ascent = _deviance_floor(model), None
    if options.start is not None:
        start = basis.theta_of(by_coefficient("start", options.start, design.names))
        if not (ascent := _find_maximum(model, [start], options, floor)):
            raise InputError(f"start={options.start!r} gives means outside the range of the {family} family.")
    elif some is not None and sample is not None and not _may_have_several_peaks(model):
        # The first iterations only find the neighbourhood, and a part of the rows can do that.
        x = sample if basis.change is None else basis.columns.take(some, axis=1)
        part = model._replace(x=x, offset=model.offset[some], y=model.y[some], weights=model.weights[some])
        quickly = FitOptions(options.link, max_iterations=_FEW_ITERATIONS)
        near = _find_maximum(part, _starts(part, design.intercept), quickly, floor)
        if near and near.converged and not near.singular:
            ascent = _find_maximum(model, [near.theta], options, floor)
            ascent = ascent if ascent and ascent.converged else None
    if not (ascent := ascent or _find_maximum(model, _starts(model, design.intercept), options, floor)):
        raise InputError(
            f"No coefficients were found that keep every mean within the range of the {family} family under "
            f"the {options.link} link. Pass start=, add an intercept, or choose another link."
        )
    return Climb(model, basis, ascent, floor)


def _find_maximum(
    model: Likelihood, starts: Iterable[np.ndarray], options: FitOptions, floor: float
) -> NewtonRun | None:
    """None if no start gives means within range."""
    objective, best = model.objective(), None
    for theta in starts:
        best = best_of(best, maximise_likelihood(objective, theta, options, floor))
        if best and best.converged and not _may_have_several_peaks(model):
            break
    if best and not model.is_canonical and (not best.converged or model.rows_on_the_edge(best.theta).any()):
        edges = model.kind.edges(model.g)
        if any(math.isfinite(edge) and mean in model.y for mean, edge in edges.items()):
            best = best_of(best, _along_the_barrier(model, best.history[0].theta, options, floor))
    return best


def _may_have_several_peaks(model: Likelihood) -> bool:
    return model.kind.has_dispersion and not model.is_canonical


def _deviance_floor(model: Likelihood) -> float:
    """A deviance that is as good as 0, in the units of this response and these weights."""
    y, weights = model.y, model.weights
    if not model.kind.has_dispersion:  # A quasi family's "counts" can be in any units.
        return _FLOOR_OF_COUNTS * min(float(weights[0]), 1.0) * min(float(y.max()) or 1.0, 1.0)
    typical = math.sqrt(y.dot(y) / len(y)) or 1.0
    return _FLOOR_OF_MEASUREMENTS * weights.sum() * typical**2 / variance(model.family, typical, 0.0, 0.0)[0]


def _starts(model: Likelihood, intercept: bool) -> Iterator[np.ndarray]:
    (low, high), y, weights = model.kind.means_under(model.g), model.y, model.weights
    total = weights.sum()
    mean = weights.dot(y) / total
    if not low < mean < high or mean == 0:
        mean = 0.5 if high == 1 else np.abs(y).mean() or 0.5
    level = model.g.of(mean)
    if intercept:  # One mean for all rows.
        theta = np.zeros(len(model.x))
        theta[0] = (level - _typical_offset(model, total)) / model.x[0, 0]
        yield theta

    def projection(target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return qr.solve(qr.triangle_of(model.x, target, weights, intercept=False)).values

    # The usual first step of reweighted least squares, from means near the responses themselves.
    eta = model.g.of(np.where((y > low) & (y < high) & (y != 0), y, (np.clip(y, low, high) + mean) / 2))
    slope = means_and_slopes(model.link, eta)[1]
    yield projection(eta - model.offset, weights * slope**2 / model.by_row(eta)[1])
    # Offsets, or the lack of an intercept, can put both of those out of range.
    for shift in (model.offset, model.offset.min(), model.offset.max()):
        yield projection(np.full(len(y), level) - shift, weights)


def _typical_offset(model: Likelihood, total: float) -> float:
    if model.link != LOG or not np.count_nonzero(model.offset):
        return model.weights.dot(model.offset) / total
    largest = model.offset.max()
    return largest + math.log(model.weights.dot(np.exp(model.offset - largest)) / total)


def _along_the_barrier(
    model: Likelihood, theta: np.ndarray, options: FitOptions, floor: float
) -> NewtonRun | None:
    """Halving alone jams against the edge, short of the maximum. Responses moved a little way inside the
    range repel their means from it, as a logarithmic barrier does; then they move back by stages."""
    inside, history = 0.5 if model.kind.means_under(model.g)[1] == 1 else model.y.mean() or 0.5, []
    for share in _BARRIERS:
        softened = model._replace(y=model.y + share * (inside - model.y)).objective()
        if not (stage := maximise_likelihood(softened, theta, options._replace(observed=True), floor)):
            return None
        theta = stage.history[-1].theta
        history += stage.history
    quickly = options._replace(max_iterations=_FEW_ITERATIONS)
    last = maximise_likelihood(model.objective(), theta, quickly, floor)
    return last and last._replace(theta=last.history[-1].theta, history=history + last.history)
