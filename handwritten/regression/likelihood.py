"""A GLM's likelihood: its rows as compiled code takes them, and their deviance, score and information."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from handwritten.regression import families
from handwritten.regression.families import INVERSE, NEGATIVE_BINOMIAL, row_terms
from handwritten.regression.newton import Objective
from handwritten.regression.normal_equations import add_cross_products, add_sums, linear_predictor
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.spec.regression.families import FAMILIES, LINKS, Link, ResponseFamily
from ppl_mixture.spec.regression.pieces import BLOCK, in_pieces, piece_count
from ppl_mixture.support.compiling import compiled

_FAMILIES, _LINKS = tuple(FAMILIES.values()), tuple(LINKS.values())
# A predictor is at its edge within this share of the rows' mean distance from it, or, at 1, within rounding.
_ON_THE_EDGE, _ROUNDING_AT_1 = 1e-7, 1e-9


class Likelihood(NamedTuple):
    family: int
    link: int
    kappa: float
    x: np.ndarray
    """X transposed, or other columns with the same span."""
    offset: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @property
    def kind(self) -> ResponseFamily:
        return _FAMILIES[self.family]

    @property
    def g(self) -> Link:
        return _LINKS[self.link]

    @property
    def is_canonical(self) -> bool:
        return self.g is LINKS[self.kind.default_link] and self.family != NEGATIVE_BINOMIAL

    def objective(self, kernel: Any = None, *more: np.ndarray) -> Objective:
        """The sum of `kernel(self, *more, first, last, theta, observed)` over pieces of the rows."""
        kernel, size = kernel or _evaluate, (len(self.y), len(self.x))
        in_rows = partial(kernel, self, *more)
        if piece_count(*size) == 1:
            return partial(in_rows, 0, len(self.y))

        def total(theta: np.ndarray, observed: bool) -> Any:
            parts = in_pieces(lambda first, last: in_rows(first, last, theta, observed), *size)
            with np.errstate(all="ignore"):  # A trial step may overflow. Its deviance then rejects it.
                return tuple(map(sum, zip(*parts, strict=True)))

        return total

    def eta(self, theta: np.ndarray) -> np.ndarray:
        return theta @ self.x + self.offset

    def by_row(self, eta: np.ndarray) -> tuple[np.ndarray, ...]:
        return families.by_row(self.family, self.link, self.kappa, self.y, eta)

    def rows_on_the_edge(self, theta: np.ndarray) -> np.ndarray:
        """Some links reach the end of the mean's range at a finite predictor, as the identity reaches 0."""
        on_edge = np.zeros(len(self.y), dtype=bool)
        for mean, edge in self.kind.edges(self.g).items():
            # Only a row whose deviance stays finite there can reach it.
            if math.isfinite(edge) and (mean in self.y or self.link == INVERSE or self.kind.means[0] < 0):
                distance = np.abs(self.eta(theta) - edge)
                on_edge |= distance < _ON_THE_EDGE * distance.mean() + (edge == 1) * _ROUNDING_AT_1
        return on_edge


def likelihood_of(data: Dataset, family: str, link: str, kappa: float, x: np.ndarray) -> Likelihood:
    codes = families.family_code(family), families.link_code(link)
    return Likelihood(*codes, kappa, x, data.design.offset, data.y, data.weights)


@compiled
def _evaluate(model: Likelihood, first: int, last: int, b: np.ndarray, observed: bool) -> tuple[Any, ...]:
    """D, U = X'u and J = X'WX, in one pass over the rows."""
    family, link, kappa, x, offset, y, weights = model
    deviance, score, information = 0.0, np.zeros(len(b)), np.zeros((len(b), len(b)))
    for start in range(first, last, BLOCK):
        eta = linear_predictor(x, offset, b, start)
        u, w, block_deviance = np.empty(len(eta)), np.empty(len(eta)), 0.0
        for i in range(len(eta)):
            d, row_score, row_information = row_terms(family, link, kappa, y[start + i], eta[i], observed)
            prior = weights[start + i]
            block_deviance += prior * d
            u[i], w[i] = prior * row_score, prior * row_information
        deviance += block_deviance
        add_sums(score, x, u, start)
        add_cross_products(information, 0, 0, x, w, x, start)
    return deviance, score, information
