"""`compare` and `diagnose`: they read the draws, find their model, and hand both to `agreement`."""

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
from comparisons.analyses.mixture.known_mixture import recorded_model
from comparisons.draws.reading import are_several_runs, as_run, tree_of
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
    """Judge whether runs describe one posterior, against each other or against a model.

    Parameters
    ----------
    runs
        `{name: draws}` for two or more runs. With a model: that, or just one run's draws. Draws are a
        DataTree, a dict of arrays shaped (chain, draw, ...), a DataFrame or a matrix.
    model
        A `pm.Model`, or a `Mixture` with its `data`. It is fitted, as the reference.
    data
        The observations of a `Mixture`. By default, those that a run carries.
    names
        The columns of a matrix, such as `["mu[0]", "mu[1]", "tau"]`.
    warmup
        The number of draws to drop from the start of each of your chains.
    exchangeable
        With no model: the variables whose last axis is a mixture's interchangeable components.
        Labels are never aligned on a guess.
    tolerance
        "Agree" rules out differences above this many posterior standard deviations.
    level
        The chance that right runs are said to disagree.
    seed
        For the reference's fit.

    Returns
    -------
    Comparison
        The verdict with its reason and advice, each run's diagnosis, and every test.

    Examples
    --------
    >>> import numpy as np
    >>> from comparisons import compare
    >>> rng = np.random.default_rng(1)
    >>> mine, theirs = rng.normal(0.5, 1, (4, 1000)), rng.normal(0, 1, (4, 1000))
    >>> compare({"mine": {"mu": mine}, "theirs": {"mu": theirs}}).verdict
    'disagree'
    """
    tolerance, level = number_between("tolerance", tolerance, 0), number_between("level", level, 0, 0.5)
    given = {str(name): run for name, run in runs.items()} if are_several_runs(runs) else {"draws": runs}
    if model is None:
        if len(given) < 2:
            raise InputError(
                "compare needs two or more runs, as in compare({'mine': a, 'other': b}), or draws and a "
                "model, as in compare(draws, model). To check one run alone, use diagnose(draws)."
            )
        if data is not None:
            raise InputError("data goes with a Mixture: compare(draws, Mixture(...), data=x).")
        read = in_common([as_run(name, draws, names, warmup) for name, draws in given.items()])
        known, notes = _model_of(read, exchangeable)
        return judge(read, tolerance, level, notes, model=known)
    if exchangeable is not None:
        raise InputError("exchangeable is for runs without a model. A model's own symmetry is found from it.")
    seed, reference = resolve_seed(seed), _reference(model, data, given)
    read = [as_run(name, draws, names, warmup, reference.shapes) for name, draws in given.items()]
    return against_reference(read, reference, tolerance, level, seed)


def diagnose(
    draws: Any,
    *,
    names: Sequence[str] | None = None,
    warmup: int = 0,
    exchangeable: Sequence[str] | None = None,
) -> Diagnosis:
    """Summarise one run, and check its R-hat and ESS.

    A run can pass every check and still have the wrong posterior.

    Parameters
    ----------
    draws
        A DataTree, a dict of arrays shaped (chain, draw, ...), a DataFrame or a matrix.
    names
        The columns of a matrix.
    warmup
        The number of draws to drop from the start of each chain.
    exchangeable
        The variables whose last axis is a mixture's interchangeable components, to be aligned first.

    Returns
    -------
    Diagnosis
        The table of estimates, and each check that failed.

    Examples
    --------
    >>> import numpy as np
    >>> from comparisons import diagnose
    >>> noise = np.random.default_rng(1).normal(size=(4, 1000))
    >>> diagnose({"mu": noise}).passed, diagnose({"mu": noise.cumsum(axis=1)}).passed
    (True, False)
    """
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
    """Run `compare` in a test, which fails on anything but "agree", with the explanation as its message.

    Parameters
    ----------
    runs
        The draws, as for `compare`.
    model
        The reference, if there is one.
    **options
        Any other arguments of `compare`.

    Returns
    -------
    Comparison
        The result, if it is "agree".

    Examples
    --------
    >>> import numpy as np
    >>> from comparisons import assert_agree
    >>> mine, theirs = np.random.default_rng(1).normal(size=(2, 4, 1000))
    >>> assert_agree({"mine": {"mu": mine}, "theirs": {"mu": theirs}}).verdict
    'agree'
    """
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
