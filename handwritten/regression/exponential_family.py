"""Fit a GLM of the exponential family: choose the columns, climb, and examine what was reached."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from handwritten.regression.basis import Basis, basis_for, thinned_rows
from handwritten.regression.families import FAMILIES
from handwritten.regression.findings import examine
from handwritten.regression.generalized_fit import GeneralizedFit, coefficients_given
from handwritten.regression.links import LINKS
from handwritten.regression.newton import Ascent, Settings
from handwritten.regression.scoring import Likelihood, deviance_floor, find_maximum
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.support.errors import InputError

_QUICK = Settings(observed=True, max_iterations=10)


class Options(NamedTuple):
    link: str
    settings: Settings
    observed_information: bool = False
    """Whether standard errors come from the observed information, and not the expected."""
    start: Any = None


class Climb(NamedTuple):
    model: Likelihood
    basis: Basis
    ascent: Ascent
    floor: float


def fit_exponential_family(data: Dataset, options: Options, kappa: float = math.inf) -> GeneralizedFit:
    found = climb(data, data.family.fitted_as, options, kappa)
    refit = partial(
        fit_exponential_family,
        options=options if options.start is None else options._replace(start=None),
        kappa=kappa,
    )
    estimates, findings = conclude(found, data, options)
    return GeneralizedFit(
        data, estimates, options.link, found.ascent, findings, found.basis.coefficients, refit, kappa=kappa
    )


def climb(data: Dataset, family: str, options: Options, kappa: float = math.inf) -> Climb:
    design = data.design
    thinned = thinned_rows(design)
    sample = None if thinned is None else design.columns.take(thinned, axis=1)
    basis = basis_for(design, sample)
    model = Likelihood(
        FAMILIES[family],
        LINKS[options.link],
        kappa,
        basis.columns,
        design.offset,
        data.y,
        data.weights,
        design.intercept,
    )
    continuous = data.family.has_dispersion and not data.family.quasi_of
    floor = deviance_floor(model, continuous)
    several_peaks = continuous and model.link.code != model.family.canonical_link

    ascent = None
    if options.start is not None:
        start = basis.theta_of(coefficients_given(options.start, design.names, "start"))
        if not (ascent := find_maximum(model, options.settings, floor, start, several_peaks)):
            raise InputError(f"start={options.start!r} gives means outside the range of the {family} family.")
    elif thinned is not None and sample is not None and not several_peaks:
        # The first iterations only find the neighbourhood, and a part of the rows can do that.
        part = model.in_rows(thinned, sample if basis.change is None else basis.columns.take(thinned, axis=1))
        if (near := find_maximum(part, _QUICK, floor, None, False)) and near.converged and not near.singular:
            ascent = find_maximum(model, options.settings, floor, near.theta, False)
            ascent = ascent if ascent and ascent.converged else None
    if not (ascent := ascent or find_maximum(model, options.settings, floor, None, several_peaks)):
        raise InputError(
            f"No coefficients were found that keep every mean within the range of the {family} family under "
            f"the {options.link} link. Pass start=, add an intercept, or choose another link."
        )
    return Climb(model, basis, ascent, floor)


def conclude(found: Climb, data: Dataset, options: Options) -> tuple[Any, dict[str, str]]:
    model, basis, ascent, floor = found
    information: np.ndarray = ascent.information
    if model.link.code != model.family.canonical_link:
        information = model.objective()(ascent.theta, options.observed_information)[2]
    return examine(model, basis, ascent, information, data.rows, floor, quasi=bool(data.family.quasi_of))
