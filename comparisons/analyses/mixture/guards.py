"""The declared log posterior of a mixture's runs, and guards against faults that all of them can share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from comparisons.agreement.align import pooled
from comparisons.draws.runs import LP, Run
from handwritten.mixture.normal.evidence_bounds import mass_ceiling, missed_mass
from ppl_mixture.prepare.compression import DensityMismatch
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.reference.mixture.posterior import posterior_of
from ppl_mixture.spec.mixture import recorded_mixture


def with_declared_lp(runs: Sequence[Run], problem: Problem) -> list[Run]:
    """The runs, with the log posterior that `pymc_model` gives each draw. They hold all the unknowns."""
    draws = {name: pooled([run.variables[name] for run in runs]) for name in problem.model.unknowns}
    try:
        lp = posterior_of(problem).log_posteriors(draws)
    except DensityMismatch:
        doubt = "the prepared data are not those of `pymc_model`, which is a fault in ppl-mixture"
        return [replace(run, doubt=run.doubt or doubt) for run in runs]
    parts = np.split(lp, np.cumsum([np.prod(run.shape) for run in runs])[:-1])
    return [
        replace(run, derived=run.derived | {LP: part.reshape(run.shape)})
        for run, part in zip(runs, parts, strict=True)
    ]


def guarded(runs: Sequence[Run], problem: Problem | None) -> list[Run]:
    """The runs, with a `doubt` on those that leave the declared density, or the bulk of the posterior."""
    runs = [replace(run, doubt=run.doubt or _off_the_declared_density(run, problem)) for run in runs]
    # If the runs are to agree, the last stands for all.
    return [*runs[:-1], replace(runs[-1], doubt=runs[-1].doubt or _missed_mass(runs[-1], problem))]


def _off_the_declared_density(run: Run, problem: Problem | None) -> str | None:
    """A run of ours records its model, its data, and the log posterior that its sampler followed."""
    model, lp, source = recorded_mixture(run.record), run.stat(LP), run.source
    if model is None or lp is None or "x" not in source.children.get("observed_data", ()):
        return None
    if any(name not in source["posterior"] for name in model.unknowns):
        return None
    x = source["observed_data"]["x"].to_numpy()
    draws = {name: source["posterior"][name].to_numpy() for name in model.unknowns}
    if problem is None or problem.model != model or not np.array_equal(problem.x, x):
        problem = Problem.of(model, x)
    checked = posterior_of(problem).check(draws, lp, extremes=False)
    if checked.passed:
        return None
    return (
        f"the log posterior that {run.name} recorded is off by {checked.error:.3g} from that of `pymc_model` "
        "at its draws. Unless the draws were changed after the run, this is a fault in ppl-mixture"
    )


def _missed_mass(run: Run, problem: Problem | None) -> str | None:
    if problem is None or LP not in run.derived or run.record.get("settings", {}).get("power", 1) != 1:
        return None
    return missed_mass(problem, mass_ceiling(problem, run.variables, run.derived[LP]))
