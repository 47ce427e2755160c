"""What to do about a run that cannot be judged yet."""

from comparisons.agreement.gate.together import Evidence
from comparisons.agreement.limits import RHAT_APART, ess_to_resolve
from comparisons.agreement.results import Diagnosis
from comparisons.draws.runs import Run
from comparisons.wording import rounded_up


def mend(run: Run, diagnosis: Diagnosis, tolerance: float) -> str:
    """For a run that fails its own gates."""
    if run.is_reference:
        return about_reference(run)
    problem = diagnosis.problems[0]
    mends = {
        "not finite": (
            f"Find where {run.name} divides by zero or overflows; `validate` shows the state that does it."
        ),
        "frozen": f"Check that {run.name} accepts some proposals, and stores a copy of each state.",
        "copies": f"Run {run.name} again with a different seed for each chain.",
        "flattened": (
            f"Give {run.name} the shape (walker, step, ...): from emcee, get_chain().swapaxes(0, 1). "
            "In a table, add a column chain."
        ),
        "diverged": f"Run {run.name} with a higher target acceptance, or reparametrise the model.",
        "how much mass": about_reference(run),
        "another mode": (
            f"More draws may not help: give {run.name} better starts, "
            "or a move between modes such as a swap of labels."
        ),
    }
    if found := next((text for sign, text in mends.items() if sign in problem), None):
        return found
    if diagnosis.table["rhat"].max() > RHAT_APART:
        return (
            f"The chains of {run.name} sit in different places. Drop a longer warm-up, look for several "
            "modes, and check that the first axis is the chain. If they differ only in a mixture's labels, "
            "pass the model, or name its variables in `exchangeable`."
        )
    return _more_draws(run, diagnosis, tolerance)


def about_reference(run: Run) -> str:
    """For a reference that has spent its budget, and has tried what it can."""
    record, instead = run.record, "compare with draws that you trust"
    if record.get("unweighed_modes"):
        return f"Rule out all modes but one in the model, or {instead}."
    if record.get("divergent_share"):
        return f"This says nothing against your draws. Reparametrise the model, or {instead}."
    longer = (
        "The reference has spent its own budget. Fit it for longer with "
        f"`ppl_mixture.fit_model(model, draws=...)` and compare the two runs, or {instead}."
    )
    if record.get("sampler") == "pymc":
        return f"{longer} PyMC is far faster if the model sums its discrete variables out."
    return longer


def for_more_precision(evidence: Evidence) -> str:
    goal = ess_to_resolve(evidence.tolerance)
    ranked = sorted(evidence.diagnoses, key=lambda name: evidence.diagnoses[name].smallest_ess)
    short = [name for name in ranked if evidence.diagnoses[name].smallest_ess < goal] or ranked
    runs = [evidence.runs[name] for name in short]
    return " ".join(
        about_reference(run)
        if run.is_reference
        else _more_draws(run, evidence.diagnoses[run.name], evidence.tolerance, 2.0)
        for run in runs
        if not run.is_reference or run.name == ranked[0]
    )


def _more_draws(run: Run, diagnosis: Diagnosis, tolerance: float, least: float = 1.5) -> str:
    if run.most_ess and run.leeway and run.most_ess < ess_to_resolve(tolerance):
        return f"Too few of its states are distinct: {run.leeway.why}. {run.leeway.advice}"
    chains, draws = run.shape
    ess = diagnosis.smallest_ess or chains * draws
    factor = max(ess_to_resolve(tolerance) / ess, least)
    return (
        f"Run {run.name} for about {rounded_up(factor * draws):,} draws a chain ({factor:.1f} times as many)."
    )
