"""A GLM's deviance, score and information, and the search for its maximum."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from handwritten.regression import qr
from handwritten.regression.families import Family, by_row, row_terms, variance
from handwritten.regression.links import INVERSE, LOG, Link, means_and_slopes
from handwritten.regression.newton import Ascent, Objective, Settings, best_of, maximise_likelihood
from handwritten.regression.products import (
    add_cross_products,
    add_sums,
    linear_predictor,
    mirror_lower_half,
    summed_over_rows,
)
from ppl_mixture.spec.regression.pieces import BLOCK
from ppl_mixture.support.compiling import compiled

_ON_THE_EDGE = 1e-7
_BARRIERS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-10)


class Likelihood(NamedTuple):
    family: Family
    link: Link
    kappa: float
    columns: np.ndarray
    offset: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    intercept: bool

    def objective(self) -> Objective:
        return summed_over_rows(
            _evaluate,
            len(self.y),
            len(self.columns),
            self.family.code,
            self.link.code,
            self.kappa,
            self.columns,
            self.offset,
            self.y,
            self.weights,
        )

    def in_rows(self, rows: np.ndarray, columns: np.ndarray) -> "Likelihood":
        return self._replace(
            columns=columns, offset=self.offset[rows], y=self.y[rows], weights=self.weights[rows]
        )

    def eta(self, theta: np.ndarray) -> np.ndarray:
        return theta @ self.columns + self.offset

    @property
    def means(self) -> tuple[float, float]:
        """Those that both the family and the link allow."""
        return max(self.family.means[0], self.link.means[0]), min(self.family.means[1], self.link.means[1])

    def edges(self) -> dict[float, float]:
        """The linear predictor at which the mean reaches each end of its range."""
        with np.errstate(divide="ignore"):
            return {mean: float(self.link.of(np.float64(mean))) for mean in self.means}

    def rows_on_the_edge(self, theta: np.ndarray) -> np.ndarray:
        """Some links reach the end of the mean's range at a finite predictor, as the identity reaches 0."""
        on_edge = np.zeros(len(self.y), dtype=bool)
        for mean, edge in self.edges().items():
            # Only a row whose deviance stays finite there can reach it.
            if math.isfinite(edge) and (
                mean in self.y or self.link.code == INVERSE or self.family.means[0] < 0
            ):
                eta = self.eta(theta)
                on_edge |= np.abs(eta - edge) < _ON_THE_EDGE * np.abs(eta - edge).mean() + (edge == 1) * 1e-9
        return on_edge


@compiled
def _evaluate(
    first: int,
    last: int,
    family: int,
    link: int,
    kappa: float,
    columns: np.ndarray,
    offset: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    b: np.ndarray,
    observed: bool,
) -> tuple[float, np.ndarray, np.ndarray]:
    """D, U = X'u and J = X'WX, in one pass over the rows."""
    deviance, score, information = 0.0, np.zeros(len(b)), np.zeros((len(b), len(b)))
    for start in range(first, last, BLOCK):
        eta = linear_predictor(columns, offset, b, start)
        u, w, block_deviance = np.empty(len(eta)), np.empty(len(eta)), 0.0
        for i in range(len(eta)):
            d, row_score, row_information = row_terms(family, link, kappa, y[start + i], eta[i], observed)
            prior = weights[start + i]
            block_deviance += prior * d
            u[i], w[i] = prior * row_score, prior * row_information
        deviance += block_deviance
        add_sums(score, columns, u, start)
        add_cross_products(information, 0, 0, columns, w, columns, start)
    mirror_lower_half(information)
    return deviance, score, information


def find_maximum(
    model: Likelihood, settings: Settings, floor: float, start: np.ndarray | None, several_peaks: bool
) -> Ascent | None:
    """Climb from `start`, or from our own starts. None if none of them gives means within range."""
    objective, best = model.objective(), None
    for theta in _starts(model) if start is None else [start]:
        best = best_of(best, maximise_likelihood(objective, theta, settings, floor))
        if best and best.converged and not several_peaks:
            break
    if best and model.link.code != model.family.canonical_link:
        is_stuck = not best.converged or model.rows_on_the_edge(best.theta).any()
        if is_stuck and _can_reach_an_edge(model):
            best = best_of(best, _along_the_barrier(model, best.history[0].theta, settings, floor))
    return best


def deviance_floor(model: Likelihood, continuous: bool) -> float:
    """A deviance that is as good as 0, in the units of this response and these weights."""
    if not continuous:  # A quasi family's "counts" can be in any units.
        return 0.1 * min(float(model.weights[0]), 1.0) * min(float(model.y.max()) or 1.0, 1.0)
    typical = math.sqrt(model.y.dot(model.y) / len(model.y)) or 1.0
    return 1e-12 * model.weights.sum() * typical**2 / variance(model.family.code, typical, 0.0, 0.0)[0]


def _starts(model: Likelihood) -> Iterator[np.ndarray]:
    (low, high), y, weights = model.means, model.y, model.weights
    total = weights.sum()
    mean = weights.dot(y) / total
    if not low < mean < high or mean == 0:
        mean = 0.5 if high == 1 else np.abs(y).mean() or 0.5
    level = model.link.of(mean)
    if model.intercept:  # One mean for all rows.
        theta = np.zeros(len(model.columns))
        theta[0] = (level - _typical_offset(model, total)) / model.columns[0, 0]
        yield theta

    # The usual first step of reweighted least squares, from means near the responses themselves.
    mu = np.where((y > low) & (y < high) & (y != 0), y, (np.clip(y, low, high) + mean) / 2)
    eta = model.link.of(mu)
    slope = means_and_slopes(model.link.code, eta)[1]
    v = by_row(model.family.code, model.link.code, model.kappa, y, eta)[1]
    yield _projection(model, eta - model.offset, weights * slope**2 / v)
    # Offsets, or the lack of an intercept, can put both of those out of range.
    for shift in (model.offset, model.offset.min(), model.offset.max()):
        yield _projection(model, np.full(len(y), level) - shift, weights)


def _typical_offset(model: Likelihood, total: float) -> float:
    if not np.count_nonzero(model.offset):
        return 0.0
    if model.link.code != LOG:
        return model.weights.dot(model.offset) / total
    largest = model.offset.max()
    return largest + math.log(model.weights.dot(np.exp(model.offset - largest)) / total)


def _projection(model: Likelihood, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return qr.solve(qr.triangle_of(model.columns, target, weights, intercept=False)).values


def _can_reach_an_edge(model: Likelihood) -> bool:
    return any(math.isfinite(edge) and mean in model.y for mean, edge in model.edges().items())


def _along_the_barrier(
    model: Likelihood, theta: np.ndarray, settings: Settings, floor: float
) -> Ascent | None:
    """Halving alone jams against the edge, short of the maximum. Responses moved a little way inside the
    range repel their means from it, as a logarithmic barrier does; then they move back by stages."""
    inside, history = 0.5 if model.means[1] == 1 else model.y.mean() or 0.5, []
    for share in _BARRIERS:
        softened = model._replace(y=model.y + share * (inside - model.y))
        if not (
            stage := maximise_likelihood(softened.objective(), theta, settings._replace(observed=True), floor)
        ):
            return None
        theta = stage.history[-1].theta
        history += stage.history
    last = maximise_likelihood(model.objective(), theta, settings._replace(max_iterations=10), floor)
    return last and last._replace(theta=last.history[-1].theta, history=history + last.history)
