"""Membership probabilities from a fit that is run until it passes its gates."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from comparisons.agreement.limits import TOLERANCE
from comparisons.analyses.mixture.fits import Fitter
from handwritten.mixture.fitted import Fitted
from handwritten.mixture.normal.evidence_bounds import mass_ceiling, missed_mass
from handwritten.mixture.predictive import membership_of
from handwritten.mixture.relabelling import relabelled_draws
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import Mixture

# With this ESS, a probability's Monte Carlo error is under 0.01.
_GOAL_ESS = 3000
# A value with no component this probable is worth a remark.
_SURE = 0.9


@dataclass(frozen=True, eq=False)
class Classification:
    model: Mixture
    run: xr.DataTree
    probabilities: np.ndarray
    """Shaped (value, component)."""
    summary: pd.DataFrame
    """For each component: posterior medians, and how many values it most probably holds."""
    converged: bool
    notes: tuple[str, ...]


def classification(model: Mixture, x: np.ndarray, new: np.ndarray | None, seed: int) -> Classification:
    """Of the `new` values, or failing those of the data."""
    fitter = Fitter(Problem.of(model, x), _GOAL_ESS, TOLERANCE, seed)
    run = fitter.metropolis().run
    assert run is not None
    fit, problems = Fitted.of(run), fitter.diagnose(run).problems
    draws = relabelled_draws(fit)
    ceiling = mass_ceiling(fitter.problem, draws, run["sample_stats"]["lp"].to_numpy())
    if missed := missed_mass(fitter.problem, ceiling):
        problems = (*problems, f"{missed}.")
    probabilities = membership_of(fit, draws, new)

    medians = {name: np.median(values, axis=0) for name, values in fit.model.in_full(draws).items()}
    sds = np.sqrt(medians["sigma2"]).tolist()
    last_digits = [2 - math.floor(math.log10(sd)) for sd in sds]
    summary = {
        "mean": list(map(round, medians["mu"].tolist(), last_digits)),
        "sd": list(map(round, sds, last_digits)),
        "weight": medians["weight"].round(4),
        "rows": np.bincount(probabilities.argmax(axis=1), minlength=model.components),
    }
    notes = [
        f"These probabilities are not to be trusted, as the fit failed: {problem}" for problem in problems
    ]
    if unsure := int((probabilities.max(axis=1) < _SURE).sum()):
        notes.append(
            f"For {unsure:,} of the {len(probabilities):,} values, no component reaches {_SURE:.0%}."
        )
    table = pd.DataFrame(summary).rename_axis("component")
    return Classification(fit.model, run, probabilities, table, not problems, tuple(notes))


def with_memberships(
    table: pd.DataFrame, probabilities: np.ndarray, present: pd.Series | None = None
) -> pd.DataFrame:
    """Add `component`, the most probable, and `p_0`, `p_1`, ... Rows that are not `present` stay empty."""
    index = table.index if present is None else table.index[present]
    added = pd.DataFrame(probabilities.round(6), index).add_prefix("p_")
    added.insert(0, "component", pd.array(probabilities.argmax(axis=1), "Int64"))
    while added.columns.isin(table.columns).any():
        added = added.add_prefix("mixture_")
    return pd.concat([table, added.reindex(table.index)], axis=1)
