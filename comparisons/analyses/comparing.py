"""`compare` and `diagnose`: the ways in."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from comparisons.agreement.align import Exchangeable, KnownModel, align
from comparisons.agreement.gate.own import own_gates
from comparisons.agreement.judging import judge
from comparisons.agreement.limits import LEVEL, TOLERANCE
from comparisons.agreement.match.names import in_common
from comparisons.agreement.references import Reference, against_reference
from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.analyses.mixture.recorded import recorded_model
from comparisons.draws.reading import as_run, is_whole_run, tree_of
from comparisons.draws.runs import Run
from comparisons.verdict import Verdict
from comparisons.wording import listing
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import InputError, number_between
from ppl_mixture.support.seeds import resolve_seed


def compare(
    runs: Any,
    model: Any = None,
    *,
    data: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    warmup: int = 0,
    exchangeable: Sequence[str] | None = None,
    tolerance: float = TOLERANCE,
    level: float = LEVEL,
    seed: int | None = None,
) -> Comparison:
    """Do these runs describe one posterior?

    runs          {name: draws} for two or more runs. With a model: that, or just one run's draws.
                  Draws: a DataTree, a dict of arrays shaped (chain, draw, ...), a DataFrame or a matrix
    model         a `pm.Model`, or a `Mixture` with its `data`. We fit it, as the reference
    names         the columns of a matrix, such as ["mu[0]", "mu[1]", "tau"]
    warmup        draws to drop from the start of each of your chains
    exchangeable  with no model: the variables whose last axis is a mixture's interchangeable components.
                  Labels are never aligned on a guess
    tolerance     "agree" rules out differences above this many posterior standard deviations
    level         the chance that right runs are said to disagree
    seed          for the reference fit
    """
    tolerance, level = number_between("tolerance", tolerance, 0), number_between("level", level, 0, 0.5)
    given = _named_runs(runs)
    if model is None:
        if given is None or len(given) < 2:
            raise InputError(
                "compare needs two or more runs, as in compare({'mine': a, 'other': b}), "
                "or draws and a model, "
                "as in compare(draws, model). To check one run alone, use diagnose(draws)."
            )
        if data is not None:
            raise InputError("data goes with a Mixture: compare(draws, Mixture(...), data=x).")
        read = in_common([as_run(name, draws, names, warmup) for name, draws in given.items()])
        known, notes = _model_of(read, exchangeable)
        return judge(read, tolerance, level, notes, model=known)
    if exchangeable is not None:
        raise InputError("exchangeable is for runs without a model. A model's own symmetry is found from it.")
    seed, given = resolve_seed(seed), given or {"draws": runs}
    reference = _reference(model, data, given)
    read = [as_run(name, draws, names, warmup, reference.shapes) for name, draws in given.items()]
    return against_reference(read, reference, tolerance, level, seed)


def diagnose(
    draws: Any,
    *,
    names: Sequence[str] | None = None,
    warmup: int = 0,
    exchangeable: Sequence[str] | None = None,
) -> Diagnosis:
    """One run's summary and gates. A run can pass them all and still have the wrong posterior."""
    read = [as_run("draws", draws, names, warmup)]
    found = own_gates(*align(read, _model_of(read, exchangeable)[0]))
    if not found.constant:
        return found
    note = (
        f"Every draw has the same value of {listing(found.constant, 8)}. That is right for a fixed value, "
        "but a parameter that never moves is not being sampled."
    )
    return replace(found, notes=(*found.notes, note))


def assert_agree(runs: Any, model: Any = None, **options: Any) -> Comparison:
    """`compare`, for a test: anything but "agree" fails, with the explanation as its message."""
    __tracebackhide__ = True
    result = compare(runs, model, **options)
    if result.verdict != Verdict.AGREE:
        raise AssertionError(str(result))
    return result


def _model_of(runs: Sequence[Run], exchangeable: Sequence[str] | None) -> tuple[KnownModel, list[str]]:
    if exchangeable is None:
        return recorded_model(runs)
    return Exchangeable([exchangeable] if isinstance(exchangeable, str) else exchangeable), []


def _reference(model: Any, data: ArrayLike | None, given: Mapping[str, Any]) -> Reference:
    # Both load PyMC, which runs alone do not need.
    if isinstance(model, Mixture):
        from comparisons.analyses.mixture.reference import MixtureReference

        return MixtureReference.for_runs(model, data, {name: tree_of(x) for name, x in given.items()})
    from comparisons.agreement.pymc_reference import ModelReference

    if data is not None:
        raise InputError("data goes with a Mixture. A PyMC model holds its own.")
    return ModelReference(model)


def _named_runs(runs: Any) -> dict[str, Any] | None:
    """None if this is a single run."""
    if (
        not isinstance(runs, Mapping)
        or tree_of(runs) is not None
        or not any(map(is_whole_run, runs.values()))
    ):
        return None
    return {str(name): run for name, run in runs.items()}
