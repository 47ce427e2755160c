"""A regression by hand and in PyMC, with a verdict, and the classical fit beside the posteriors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from comparisons.agreement.extending import extend, goal_for
from comparisons.agreement.gate.own import own_gates
from comparisons.agreement.judging import judge
from comparisons.agreement.limits import LEVEL, TOLERANCE, ess_to_resolve
from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.analyses.regression.closed_form import regression_posterior
from comparisons.draws.runs import LP, Run
from comparisons.result import Result
from comparisons.verdict import Verdict
from handwritten.regression.generalized import maximum_likelihood
from handwritten.regression.linear import least_squares
from handwritten.regression.linear_gibbs import regression_gibbs
from handwritten.regression.metropolis_sampler import regression_metropolis
from handwritten.regression.newton import FitOptions
from ppl_mixture.spec.regression.model import Regression, require_regression
from ppl_mixture.support.errors import number_between
from ppl_mixture.support.run_size import CHAINS, WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed

# Budgets count cells of the design that a sampler reads. A row's transcendental functions cost as much as
# several cells, and a call as much as many.
_BUDGET, _ROW_OVERHEAD, _CALL_OVERHEAD = 3e11, 40, 20_000
_GRADIENTS_PER_DRAW = 16  # NUTS on a posterior that is nearly standard normal.
_FULL_PRECISION_CELLS = 100_000  # Up to here a longer run costs less than compiling the model.
_ENOUGH, _DRAWS_PER_ESS = 1.4, 1.3  # Margins: over the ESS that the tolerance needs, and for the first run.


@dataclass(frozen=True, eq=False, repr=False)
class RegressionComparison(Result):
    model: Regression
    fit: Any
    """By least squares or maximum likelihood."""
    comparison: Comparison
    runs: Mapping[str, xr.DataTree]

    @property
    def verdict(self) -> Verdict:
        return self.comparison.verdict

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """For each parameter and method: the estimate or posterior median, se or sd, and the interval."""
        model, fit = self.model, self.fit
        rows = fit.table(level).loc[model.names, ["estimate", "se", "low", "high"]].to_numpy().tolist()
        if model.extra:
            estimate, se = (fit.kappa, fit.kappa_se) if model.extra == "kappa" else (fit.dispersion, np.nan)
            rows.append([estimate, se, np.nan, np.nan])
        methods = {"least squares" if model.is_linear else "maximum likelihood": np.array(rows)}
        for name, run in self.runs.items():
            draws = np.array([values.ravel() for values in _by_parameter(model, run).values()])
            low, median, high = np.quantile(draws, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=1)
            methods[name] = np.column_stack([median, draws.std(axis=1, ddof=1), low, high])
        parameters = [*model.names, *filter(None, [model.extra])]
        if "exact" in methods:
            posterior = regression_posterior(model)
            methods["exact"] = posterior.table(level).to_numpy(copy=True)
            methods["exact"][-1, 0] = posterior.table(1e-12)["low"].iloc[-1]  # The median of sigma2.
        index = pd.MultiIndex.from_product([parameters, list(methods)], names=["parameter", "method"])
        values = np.stack(list(methods.values()), axis=1).reshape(-1, 4)
        return pd.DataFrame(values, index, ["estimate", "sd", "low", "high"])


def compare_regression(
    model: Regression, *, draws: int | None = None, tolerance: float = TOLERANCE, seed: int | None = None
) -> RegressionComparison:
    """Sample a regression by hand and in PyMC, and judge the runs.

    A linear model gets Gibbs, NUTS and the closed form; any other, Metropolis and NUTS.

    Parameters
    ----------
    model
        The regression, with its data and prior.
    draws
        For each chain. None: as many as the verdict needs and the budget allows.
    tolerance
        The largest difference, in posterior sd, that "agree" may leave unseen.
    seed
        None picks one, which the runs record.

    Returns
    -------
    RegressionComparison
        The `verdict`, the `runs`, and a `table()` with the classical `fit` beside the posteriors.

    Examples
    --------
    >>> from comparisons import compare_regression
    >>> from ppl_mixture import Regression
    >>> model = Regression("y ~ x", {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 5, 4, 8, 9]})
    >>> list(compare_regression(model, draws=500, seed=1).runs)
    ['gibbs', 'nuts', 'exact']
    """
    from ppl_mixture.reference.regression.nuts_fit import RegressionNuts  # It loads PyMC.

    require_regression(model)
    seed, tolerance = resolve_seed(seed), number_between("tolerance", tolerance, 0)
    cost = len(model.data.y) * (len(model.names) + _ROW_OVERHEAD)
    # On small data, aim well inside the tolerance. On large data, settle for it.
    goal = goal_for(tolerance) if cost < _FULL_PRECISION_CELLS else _ENOUGH * ess_to_resolve(tolerance)
    length = RunSize(round(_DRAWS_PER_ESS * goal / CHAINS) if draws is None else draws).draws
    longest = 0.0 if draws is not None else _BUDGET / (cost + _CALL_OVERHEAD) / CHAINS

    def gates(tree: xr.DataTree) -> Diagnosis:
        return own_gates(Run("run", _by_parameter(model, tree), tree))

    def nuts(*, draws: int, thin: int = 1, seed: int) -> xr.DataTree:
        return reference.fit(RunSize(draws, WARMUP), seed, thin)

    def extended(fit: Any, longest: float) -> xr.DataTree:
        return extend(fit(draws=length, seed=seed), fit, gates, goal, longest, seed)[0]

    reference = RegressionNuts(model)
    runs = {"nuts": extended(nuts, longest / _GRADIENTS_PER_DRAW)}
    if model.is_linear:
        sweeps = length if draws else length * (1 + len(model.names) * 3 // len(model.data.y))
        exact = regression_posterior(model).sample(draws=length, seed=seed)
        runs = {"gibbs": regression_gibbs(model, draws=sweeps, seed=seed), **runs, "exact": exact}
        fit = least_squares(model.data)
    else:
        runs = {"metropolis": extended(partial(regression_metropolis, model), longest), **runs}
        fit = maximum_likelihood(model.data, FitOptions(model.link))
    return RegressionComparison(model, fit, judge_runs(reference, runs, tolerance, seed), runs)


def judge_runs(reference: Any, runs: Mapping[str, xr.DataTree], tolerance: float, seed: int) -> Comparison:
    """`compare`, with the coefficients by name, and the log posterior of all by a `RegressionNuts`."""
    ready = []
    for name, tree in runs.items():
        run, lp = Run(name, _by_parameter(reference.model, tree), tree), reference.log_posterior(tree)
        if outside := np.count_nonzero(lp == -np.inf):
            ready.append(replace(run, outside=f"{outside:,} of its draws lie outside the model's support"))
        else:
            ready.append(replace(run, derived={LP: lp}))
    return judge(ready, tolerance, LEVEL, reference.model.notes, seed)


def _by_parameter(model: Regression, tree: xr.DataTree) -> dict[str, np.ndarray]:
    beta = tree["posterior"]["beta"].to_numpy()
    # A DataTree takes a slash for a path, so a division slash stands in for it.
    labels = [f"beta[{name}]".replace("/", "\u2215") for name in model.names]
    named = {label: beta[..., place] for place, label in enumerate(labels)}
    return named | ({model.extra: tree["posterior"][model.extra].to_numpy()} if model.extra else {})
