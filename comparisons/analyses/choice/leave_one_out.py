"""ArviZ's PSIS-LOO for several fits of one data set, at a cost that does not grow with it."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from handwritten.mixture.fitted import Fitted
from handwritten.mixture.predictive import log_densities
from ppl_mixture.prepare.normal.compressing import compress_for_fits
from ppl_mixture.prepare.panels import build_panels

# ArviZ's limit, above which a point's importance weights cannot be trusted; and draws enough to estimate it.
PARETO_LIMIT, _DRAWS = 0.7, 4000
# Compression pays past so many values. It must suit a few draws of each fit, to an error far below LOO's own.
_COMPRESS_FROM, _PROBES, _PANEL_ERROR = 300, 4, 1e-3


def leave_one_out(runs: Mapping[int, xr.DataTree]) -> pd.DataFrame:
    """A row per run: `elpd_loo`, its `elpd_diff` from the best with that one's error, and more."""
    fits = [Fitted.of(run) for run in runs.values()]
    points, counts = _weighted_points(fits)
    n, columns = counts.sum(), []
    for fit in fits:
        log_likelihoods = log_densities(fit.model, fit.some(_DRAWS), points)
        with warnings.catch_warnings(action="ignore"):
            columns.append(array_stats.loo(log_likelihoods[None], chain_axis=0, draw_axis=1))
    elpd, pareto_k, p_loo = np.swapaxes(columns, 0, 1)
    differences = elpd - elpd[(elpd @ counts).argmax()]
    totals = differences @ counts
    table = {
        "elpd_loo": elpd @ counts,
        "elpd_diff": totals,
        "elpd_diff_se": np.sqrt((differences - totals[:, None] / n) ** 2 @ counts),
        "p_loo": p_loo @ counts,
        "high_pareto_k": np.round((pareto_k > PARETO_LIMIT) @ counts).astype(int),
    }
    return pd.DataFrame(table, list(runs))


def _weighted_points(fits: list[Fitted]) -> tuple[np.ndarray, np.ndarray]:
    """A point's score is a smooth function of its value, so the nodes that suit every fit give its sum."""
    panels = build_panels(fits[0].x, fits[0].model.step)
    if len(panels.values) <= _COMPRESS_FROM:
        return panels.values, panels.counts
    data = compress_for_fits(panels, [(fit.model, fit.some(_PROBES)) for fit in fits], _PANEL_ERROR)
    return data.nodes[data.weights > 0], data.weights[data.weights > 0]
