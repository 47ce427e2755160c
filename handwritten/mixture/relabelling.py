"""Undoing label switching, where ordering by mean cannot.

Stephens (2000): give each draw the labelling whose classification of the data is closest, in
Kullback-Leibler divergence, to the average classification; update the average; repeat.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from handwritten.mixture.family import fill_workspaces
from handwritten.mixture.fitted import Fitted
from handwritten.mixture.normal.family import Normal
from ppl_mixture.prepare.blocks import PEAK, TOTAL
from ppl_mixture.prepare.normal.state import to_states
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.labels import closest_orders, orders_by, reordered

# The data's quantiles at these probabilities stand for them: more would hardly change a classification.
QUANTILES = (np.arange(40) + 0.5) / 40
# Points at these distances from a component's mean, in its sd, stand for it.
_AROUND = np.array([-1.5, -0.5, 0.5, 1.5])
# Added to an average share, so that no one point can rule a labelling out.
_LEAST_SHARE = 1e-12


def relabel(run: xr.DataTree) -> xr.DataTree:
    """Keep each label of a run to one cluster, by Stephens' method.

    Only components with the same settings trade labels: any other label has a meaning of its own.

    Parameters
    ----------
    run : xarray.DataTree
        A run of `gibbs`, `metropolis`, `nuts` or `smc`.

    Returns
    -------
    xarray.DataTree
        A copy of the run, with its components numbered by their median mean.

    Examples
    --------
    >>> from handwritten import gibbs, relabel
    >>> from ppl_mixture import Mixture, example_data
    >>> run = gibbs(Mixture(2), example_data(), draws=200, seed=1)
    >>> relabel(run)["posterior"]["mu"].median(["chain", "draw"]).values > 0
    array([False,  True])
    """
    draws, run = relabelled_draws(Fitted.of(run)), run.copy()
    posterior = run["posterior"].to_dataset().transpose("chain", "draw", ...)
    moved = {name: values.reshape(posterior[name].shape) for name, values in draws.items()}
    run["posterior"] = xr.DataTree(posterior.copy(data=moved))
    return run


def relabelled_draws(fit: Fitted) -> dict[str, np.ndarray]:
    """The fit's draws, as `relabel` labels them."""
    # A small cluster may fall between the data's quantiles. So a few draws each add a point to a component.
    around = points_around(fit.model, fit.some(len(_AROUND))).diagonal().T.clip(fit.x.min(), fit.x.max())
    orders = stephens_orders(fit.model, fit.draws, np.append(np.quantile(fit.x, QUANTILES), around))
    return reordered(fit.draws, fit.model.component_unknowns, orders)


def points_around(model: Mixture, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """Points that are typical of each component, shaped (point, draw, component)."""
    full = model.in_full(draws)
    return np.asarray(full["mu"] + _AROUND[:, None, None] * np.sqrt(full["sigma2"]))


def stephens_orders(model: Mixture, draws: Mapping[str, np.ndarray], points: np.ndarray) -> np.ndarray:
    """For `draws` shaped (draw, ...): label k of draw d goes to its component orders[d, k].

    `points` stand for the data. Only like components trade labels, and are numbered by their median mean.
    """
    kinds, family = model.kinds(), Normal.of(replace(model, rounding=0), points)

    def shares(states: np.ndarray) -> np.ndarray:
        works = np.empty((len(states), len(kinds) + 2, len(points)))
        fill_workspaces(family, np.ascontiguousarray(states), works)
        return np.asarray(works[:, :PEAK] / works[:, TOTAL:])

    def divergences(shares: np.ndarray, average: np.ndarray) -> np.ndarray:
        # The entropy of the shares is the same under every labelling, and is left out.
        return np.asarray(-np.log(average + _LEAST_SHARE) @ shares.swapaxes(1, 2))

    # Empty components tie. Starting from one order keeps the way that they came from deciding between them.
    by_mean = orders_by(draws["mu"], kinds)
    states = to_states(model, reordered(draws, model.component_unknowns, by_mean))
    orders = np.take_along_axis(by_mean, closest_orders(states, shares, divergences, kinds), axis=1)
    centres = np.median(np.take_along_axis(draws["mu"], orders, axis=1), axis=0)
    return orders[:, orders_by(centres, kinds)]
