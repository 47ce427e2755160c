"""Every run through its own gates, and then all of them through the gates that they must pass together."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comparisons.agreement import estimates
from comparisons.agreement.gate import sanity
from comparisons.agreement.gate.own import own_gates
from comparisons.agreement.gate.repeats import with_copies_counted
from comparisons.agreement.limits import RHAT_LIMIT
from comparisons.agreement.results import Diagnosis
from comparisons.draws.precision import same_constant
from comparisons.draws.runs import Quantities, Run

# Runs that differ drag the pooled ESS far below this share of what their own ESS adds up to.
_POOLED_ESS_SHARE = 0.2
# A constant is frozen, and not just a likely value, if another run has other values in this share of draws.
_MOVES_ELSEWHERE = 0.02
_POOLED_COLUMNS = ["rhat", "ess_bulk", "ess_expected", "passed"]


@dataclass(frozen=True)
class Gated:
    """What the gates found. Each mapping is by the runs' names."""

    runs: Mapping[str, Run]
    diagnoses: Mapping[str, Diagnosis]
    quantities: Mapping[str, Quantities]
    """Of the runs that can be tested."""
    names: Sequence[str]
    """The quantities to test."""
    fixed: Sequence[str]
    """The quantities that have one value in all runs."""
    frozen: Mapping[str, list[str]]
    """The quantities that are constant in a run, although another run shows that they are not."""
    copies: Sequence[tuple[str, str]]
    """The pairs of runs that hold the same draws."""
    pooled: pd.DataFrame
    sound: Sequence[str]
    """The runs whose Monte Carlo errors can be believed."""


def gate(runs: Sequence[Run]) -> Gated:
    """The runs hold the same variables, with their labels aligned."""
    usable = {run.name: run.quantities for run in runs if not sanity.unusable(run)}
    others = {name: [found for other, found in usable.items() if other != name] for name in usable}
    runs = [
        with_copies_counted(run, others[run.name]) if run.name in usable and not run.is_ours else run
        for run in runs
    ]
    diagnoses = {run.name: own_gates(run) for run in runs}
    shared = [name for name in next(iter(usable.values()), ()) if all(name in x for x in usable.values())]
    fixed = [name for name in shared if same_constant([found[name] for found in usable.values()])]
    names = [name for name in shared if name not in fixed] if len(usable) > 1 else []
    frozen = {name: _frozen(found, others[name], fixed) for name, found in usable.items()}
    copies = [(a, b) for a, b in itertools.combinations(usable, 2) if sanity.same_draws(usable[a], usable[b])]
    own_ess = [diagnoses[name].table["ess_bulk"] for name in usable]
    rows = [_pooled([x[name] for x in usable.values()], [ess[name] for ess in own_ess]) for name in names]
    pooled = pd.DataFrame(rows, pd.Index(names, name="quantity"), _POOLED_COLUMNS).astype({"passed": bool})
    sound = [name for name in usable if diagnoses[name].passed and not frozen[name]]
    by_name = {run.name: run for run in runs}
    return Gated(by_name, diagnoses, usable, names, fixed, frozen, copies, pooled, sound)


def _frozen(own: Quantities, others: Sequence[Quantities], fixed: Sequence[str]) -> list[str]:
    constants = {name: x.flat[0] for name, x in own.items() if sanity.is_constant(x) and name not in fixed}
    return [
        name
        for name, value in constants.items()
        if any(name in found and (found[name] != value).mean() > _MOVES_ELSEWHERE for found in others)
    ]


def _pooled(runs: Sequence[np.ndarray], own_ess: Sequence[float]) -> tuple[float, float, float, bool]:
    """R-hat and ESS of all runs' chains together. Longer chains are thinned to the length of the shortest."""
    length = min(run.shape[1] for run in runs)
    parts = [run[:, np.arange(length) * run.shape[1] // length] for run in runs]
    draws, sizes = np.concatenate(parts), np.array([part.size for part in parts])
    rhat, ess = estimates.rhat(draws), estimates.bulk_ess(draws)
    expected = sizes.sum() ** 2 / (sizes**2 / np.fmin(own_ess, sizes)).sum()
    passed = sanity.is_constant(draws) or (rhat <= RHAT_LIMIT and ess >= _POOLED_ESS_SHARE * expected)
    return rhat, ess, expected, passed
