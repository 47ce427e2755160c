"""The numbers that several lessons take from their runs."""

from typing import Any

import numpy as np
import xarray as xr

from comparisons.agreement.estimates import bulk_ess as bulk_ess
from comparisons.agreement.estimates import mean_and_sd as mean_and_sd
from comparisons.agreement.estimates import mean_ess as mean_ess
from comparisons.agreement.estimates import rhat as rhat
from ppl_mixture.support.trees import record_of


def draws(run: xr.DataTree, name: str = "mu") -> np.ndarray:
    """A variable, or a statistic such as `lp`, shaped (chain, draw, ...)."""
    return run["posterior" if name in run["posterior"] else "sample_stats"][name].to_numpy()


def acceptance(run: xr.DataTree) -> float:
    return float(draws(run, "acceptance_rate").mean())


def smallest_ess(run: xr.DataTree) -> float:
    """The bulk ESS of the parameter that mixes worst."""
    arrays = [np.atleast_3d(values.to_numpy()) for values in run["posterior"].data_vars.values()]
    return min(bulk_ess(array[..., k]) for array in arrays for k in range(array.shape[-1]))


def cost(run: xr.DataTree) -> float:
    """Microseconds of CPU time for each effective draw, with warm-up and without compilation."""
    return 1e6 * float(record_of(run)["cpu_seconds"]) / smallest_ess(run)


def autocorrelation(chains: np.ndarray, lags: int) -> np.ndarray:
    """At lags 0 to `lags`, averaged over the chains."""
    from arviz_stats.base import array_stats

    return np.asarray(array_stats.autocorr(chains, axis=-1)[:, : lags + 1].mean(axis=0))


def crossings(in_one: np.ndarray, in_other: np.ndarray) -> np.ndarray:
    """How often each chain passes from one region to the other. Draws in neither do not count."""
    visits = [one[one | other] for one, other in zip(in_one, in_other, strict=True)]
    return np.array([np.count_nonzero(np.diff(visit)) for visit in visits])


def pymc_log_density(declared: Any, **point: Any) -> float:
    """Log prior plus log likelihood as PyMC has them, on the variables' own scales."""
    from pymc.model.transform.conditioning import remove_value_transforms

    # For one point, compiling would take far longer than it saves.
    return float(remove_value_transforms(declared).compile_logp(mode="FAST_COMPILE")(point))
