"""Filling in what a model leaves open."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ppl_mixture.prepare.normal.priors import fill_priors
from ppl_mixture.prepare.panels import build_panels
from ppl_mixture.prepare.rounding import find_step
from ppl_mixture.spec.mixture import FoundStep, Mixture
from ppl_mixture.spec.observations import as_observations
from ppl_mixture.support.errors import InputError


def with_defaults(model: Mixture, x: ArrayLike) -> Mixture:
    """Set from the data each prior that the model leaves open, and its rounding.

    Parameters
    ----------
    model : Mixture
        What it gives is kept.
    x : array_like
        One column of numbers.

    Returns
    -------
    Mixture
        The model that the samplers fit to these data. Its defaults are weak, and follow the data's units.

    Examples
    --------
    >>> from ppl_mixture import Mixture, example_data, with_defaults
    >>> model = with_defaults(Mixture(2, prior_mean=0), example_data())
    >>> model.prior_mean, model.variance_dof, model.missing_priors
    ((0.0, 0.0), (3.0, 3.0), [])
    """
    x = as_observations(x)
    model = with_rounding(model, x)
    return fill_priors(model, x, build_panels(x)) if model.missing_priors else model


def with_rounding(model: Mixture, x: np.ndarray) -> Mixture:
    """The model with the step that the data show, unless it has a rounding already."""
    if not isinstance(model, Mixture):
        raise InputError(f"The model must be a Mixture, such as Mixture(2), not a {type(model).__name__}.")
    return replace(model, rounding=FoundStep(find_step(x))) if model.rounding is None else model
