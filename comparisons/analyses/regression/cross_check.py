"""A regression by hand and in PyMC, with a verdict, and the classical fit beside the posteriors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from comparisons.agreement.extending import Fit, extend, goal_for
from comparisons.agreement.gate.own import own_gates
from comparisons.agreement.judging import judge
from comparisons.agreement.limits import LEVEL, TOLERANCE, ess_to_resolve
from comparisons.agreement.results import Comparison
from comparisons.analyses.regression.closed_form import regression_posterior
from comparisons.draws.runs import LP, Run
from comparisons.result import Result
from comparisons.verdict import Verdict
from handwritten.regression.generalized import maximum_likelihood
from handwritten.regression.linear import least_squares
from handwritten.regression.linear_gibbs import regression_gibbs
from handwritten.regression.metropolis_sampler import regression_metropolis
from handwritten.regression.newton import FitOptions
from handwritten.regression.posterior import regression_log_posterior
from ppl_mixture.spec.regression.model import Regression, require_regression
from ppl_mixture.support.errors import number_between
from ppl_mixture.support.run_size import CHAINS, WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed

# Budgets count cells of the design that a sampler reads. A row's transcendental functions cost as much as
# several cells, and a call as much as many.
_BUDGET, _ROW_OVERHEAD, _CALL_OVERHEAD = 3e11, 40, 20_000
_GRADIENTS_PER_DRAW = 16
_FULL_PRECISION_CELLS = 100_000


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
        classical = self.fit.table(level).reindex(self.model.names)[["estimate", "se", "low", "high"]]
        rows = classical.to_numpy().tolist()
        if self.model.extra == "kappa":
            rows.append([self.fit.kappa, self.fit.kappa_se, np.nan, np.nan])
        elif self.model.extra:
            rows.append([self.fit.dispersion, np.nan, np.nan, np.nan])
        methods = {"least squares" if self.model.is_linear else "maximum likelihood": np.array(rows)}
        for name, run in self.runs.items():
            draws = np.array([values.ravel() for values in _by_parameter(self.model, run).values()])
            low, median, high = np.quantile(draws, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=1)
            methods[name] = np.column_stack([median, draws.std(axis=1, ddof=1), low, high])
        parameters = [*self.model.names, *filter(None, [self.model.extra])]
        if "exact" in methods:
            posterior = regression_posterior(self.model)
            methods["exact"] = posterior.table(level).to_numpy(copy=True)
            methods["exact"][-1, 0] = posterior.table(1e-12)["low"].iloc[-1]  # The median of sigma2.
        index = pd.MultiIndex.from_product([parameters, list(methods)], names=["parameter", "method"])
        values = np.stack(list(methods.values()), axis=1).reshape(-1, 4)
        return pd.DataFrame(values, index, ["estimate", "sd", "low", "high"])


def compare_regression(
    model: Regression, *, draws: int | None = None, tolerance: float = TOLERANCE, seed: int | None = None
) -> RegressionComparison:
    """Sample a regression by hand and in PyMC, and judge the runs.

    A linear model: Gibbs, NUTS and the closed form. Any other: Metropolis and NUTS. Each runs for as long
    as the verdict needs and its budget allows; `draws` fixes the length of the chains instead.
    """
    require_regression(model)
    seed, tolerance = resolve_seed(seed), number_between("tolerance", tolerance, 0)
    cost = len(model.data.y) * (len(model.names) + _ROW_OVERHEAD)
    # On small data, aim well inside the tolerance. On large data, settle for it.
    goal = goal_for(tolerance) if cost < _FULL_PRECISION_CELLS else 1.4 * ess_to_resolve(tolerance)
    length = RunSize(round(1.3 * goal / CHAINS) if draws is None else draws).draws
    longest = 0.0 if draws is not None else _BUDGET / (cost + _CALL_OVERHEAD) / CHAINS

    def extended(pilot: xr.DataTree, fit: Fit, longest: float) -> xr.DataTree:
        return extend(pilot, fit, lambda tree: own_gates(_as_run("run", model, tree)), goal, longest, seed)[0]

    if model.is_linear:
        sweeps = length if draws else length * (1 + len(model.names) * 3 // len(model.data.y))
        runs = {"gibbs": regression_gibbs(model, draws=sweeps, seed=seed)}
    else:
        metropolis = partial(regression_metropolis, model)
        runs = {"metropolis": extended(metropolis(draws=length, seed=seed), metropolis, longest)}

    from ppl_mixture.reference.regression.nuts_fit import RegressionNuts

    reference, careful = RegressionNuts(model), False

    def nuts(*, draws: int, thin: int, seed: int) -> xr.DataTree:
        nonlocal careful
        tree = reference.fit(RunSize(draws, WARMUP), seed, thin, 0.97 if careful else 0.85)
        careful = careful or bool(tree["sample_stats"]["diverging"].mean() > 0.001)
        return tree

    runs["nuts"] = extended(nuts(draws=length, thin=1, seed=seed), nuts, longest / _GRADIENTS_PER_DRAW)
    if model.is_linear:
        runs["exact"] = regression_posterior(model).sample(draws=length, seed=seed)
    fit = (
        least_squares(model.data)
        if model.is_linear
        else maximum_likelihood(model.data, FitOptions(model.link))
    )
    return RegressionComparison(model, fit, judge_runs(model, runs, tolerance, seed), runs)


def judge_runs(
    model: Regression, runs: Mapping[str, xr.DataTree], tolerance: float = TOLERANCE, seed: int | None = None
) -> Comparison:
    """`compare`, with the coefficients under their names, and the log posterior of all by one function."""
    ready = [_as_run(name, model, tree, with_lp=True) for name, tree in runs.items()]
    return judge(ready, tolerance, LEVEL, model.notes, seed)


def _by_parameter(model: Regression, tree: xr.DataTree) -> dict[str, np.ndarray]:
    beta = tree["posterior"]["beta"].to_numpy()
    # A DataTree takes a slash for a path, so a division slash stands in for it.
    labels = [f"beta[{name}]".replace("/", "\u2215") for name in model.names]
    named = {label: beta[..., place] for place, label in enumerate(labels)}
    return named | ({model.extra: tree["posterior"][model.extra].to_numpy()} if model.extra else {})


def _as_run(name: str, model: Regression, tree: xr.DataTree, with_lp: bool = False) -> Run:
    variables = _by_parameter(model, tree)
    if not with_lp:
        return Run(name, variables, tree)
    lp = regression_log_posterior(model, {str(k): v for k, v in tree["posterior"].items()})
    if outside := np.count_nonzero(lp == -np.inf):
        return Run(name, variables, tree, outside=f"{outside:,} of its draws lie outside the model's support")
    return Run(name, variables, tree, derived={LP: lp})
