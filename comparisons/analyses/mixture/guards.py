"""Faults that all runs of a mixture can share, so that no difference between them would show."""

from collections.abc import Sequence
from dataclasses import replace

from comparisons.draws.runs import LP, Run
from handwritten.mixture.evidence_bounds import mass_ceiling, missed_mass
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import recorded_mixture


def guarded(runs: Sequence[Run], problem: Problem | None) -> list[Run]:
    """The runs, with a `doubt` on those that leave the declared density, or the bulk of the posterior."""
    runs = [replace(run, doubt=run.doubt or _off_the_declared_density(run)) for run in runs]
    # If the runs are to agree, the last stands for all.
    return [*runs[:-1], replace(runs[-1], doubt=runs[-1].doubt or _missed_mass(runs[-1], problem))]


def _off_the_declared_density(run: Run) -> str | None:
    """A run of ours records its model, its data, and the log posterior that its sampler followed."""
    model, lp, source = recorded_mixture(run.record), run.stat(LP), run.source
    if model is None or lp is None or source is None or "x" not in source.children.get("observed_data", ()):
        return None
    if any(name not in source["posterior"] for name in model.unknowns):
        return None
    from ppl_mixture.reference.mixture.declared_density import check_draws

    x = source["observed_data"]["x"].to_numpy()
    draws = {name: source["posterior"][name].to_numpy() for name in model.unknowns}
    checked = check_draws(model, x, draws, lp)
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
