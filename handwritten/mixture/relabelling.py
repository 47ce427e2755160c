"""Undoing label switching, where ordering by mean cannot.

Stephens (2000): give each draw the labelling whose classification of the data is closest, in
Kullback-Leibler divergence, to the average classification; update the average; repeat.
"""

import numpy as np
import xarray as xr
from scipy.special import softmax

from handwritten.mixture.fitted import Fitted
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN
from ppl_mixture.support.labels import closest_orders, orders_by

_POINTS = 40


def relabel(run: xr.DataTree) -> xr.DataTree:
    """The run with each label kept to one cluster, by Stephens' method, and numbered by median mean.

    Only components with the same settings trade labels: any other label has a meaning of its own.
    """
    fit, run = Fitted.of(run), run.copy()
    orders = _orders(fit).reshape(*fit.states.shape[:2], -1)
    posterior = run["posterior"].to_dataset().transpose("chain", "draw", ...)
    moved = {
        name: posterior[name].copy(data=np.take_along_axis(posterior[name].values, orders, axis=-1))
        for name in fit.model.component_unknowns
    }
    run["posterior"] = xr.DataTree(posterior.assign(moved))
    return run


def relabelled_states(fit: Fitted) -> np.ndarray:
    """The states of `relabel`, shaped (draw, 3, component)."""
    return np.take_along_axis(fit.flat, _orders(fit)[:, None, :], axis=2)


def _orders(fit: Fitted) -> np.ndarray:
    states, kinds = fit.flat, fit.model.kinds()
    # Points round each component, as well as the data's quantiles, which a small cluster may fall between.
    some = states[:: max(1, len(states) // 4)][:4]
    around = (
        some[:, MEAN]
        + np.exp(some[:, LOG_VARIANCE] / 2) * np.array([-1.5, -0.5, 0.5, 1.5])[: len(some), None]
    )
    quantiles = np.quantile(fit.x, (np.arange(_POINTS) + 0.5) / _POINTS)
    orders = stephens_orders(states, np.append(quantiles, around.clip(fit.x.min(), fit.x.max())), kinds)
    centres = np.median(np.take_along_axis(states[:, MEAN], orders, axis=1), axis=0)
    return np.asarray(orders[:, orders_by(centres, kinds)])


def memberships(states: np.ndarray, points: np.ndarray) -> np.ndarray:
    """P(z = k | x, state), shaped (..., component, point) for states shaped (..., 3, component)."""
    mu, log_sigma2, log_weight = (states[..., row, :, None] for row in (MEAN, LOG_VARIANCE, LOG_WEIGHT))
    z = (points - mu) * np.exp(-0.5 * log_sigma2)
    return np.asarray(softmax(log_weight - 0.5 * log_sigma2 - 0.5 * z * z, axis=-2))


def stephens_orders(states: np.ndarray, points: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """For states shaped (draw, 3, component): label k of draw d goes to its component orders[d, k].

    `points` stand for the data. Only components of the same kind trade labels.
    """

    def divergences(shares: np.ndarray, average: np.ndarray) -> np.ndarray:
        # The entropy of the shares is the same under every labelling, and is left out.
        return np.asarray(-np.log(average + 1e-12) @ shares.swapaxes(1, 2))

    # Empty components tie. Starting from one order keeps the way that they came from deciding between them.
    by_mean = orders_by(states[:, MEAN], kinds)
    ordered = np.take_along_axis(states, by_mean[:, None, :], axis=2)
    orders = closest_orders(ordered, lambda chosen: memberships(chosen, points), divergences, kinds)
    return np.take_along_axis(by_mean, orders, axis=1)
