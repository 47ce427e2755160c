"""`choose`: the evidence, LOO and BIC over a range of K, under one prior."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from comparisons.analyses.choice.leave_one_out import PARETO_LIMIT, leave_one_out
from comparisons.analyses.choice.results import ERRORS, TIE, Choice, decide, shortfalls
from comparisons.verdict import Verdict
from comparisons.wording import listing
from handwritten.mixture.bridge_sampling import Evidence, evidence
from handwritten.mixture.normal.em_fit import em
from handwritten.mixture.normal.smc.sampler import smc
from ppl_mixture.prepare.problem import Problem, with_defaults, with_rounding
from ppl_mixture.spec.mixture import PER_COMPONENT, Mixture
from ppl_mixture.spec.observations import as_observations
from ppl_mixture.support.errors import InputError, whole_number
from ppl_mixture.support.progress import progress
from ppl_mixture.support.seeds import resolve_seed
from ppl_mixture.support.trees import record_of

# A run's cost grows with the square of K, so by default only the usual ones are tried.
LARGEST_K, MAX_LARGEST_K = 6, 20
# A K that may tie with the best is run again, for longer, if its error is above this.
_PRECISE = 0.1
# SMC's standard error rests on a few runs, so only a difference of this many counts. With an error above
# one nat, such a difference would hide more than a tie's width, and nothing is confirmed.
_CHECK_ERRORS, _CHECK_PRECISION = 5.0, 1.0


def choose(
    x: ArrayLike,
    components: int | Iterable[int] = LARGEST_K,
    *,
    model: Mixture | None = None,
    check: bool = False,
    seed: int | None = None,
) -> Choice:
    """Find how many components the data support, by the evidence for each number K.

    Parameters
    ----------
    x : array_like
        One column of numbers.
    components : int or iterable of int
        The largest K, to try all from 1; or the Ks to try.
    model : Mixture, optional
        The settings for every K. Its own number of components is not used.
    check : bool
        Estimate each evidence a second time, by our SMC on PyMC's density. This takes far longer.
    seed : int, optional
        Repeats the runs. Without it a fresh seed is drawn, and recorded.

    Returns
    -------
    Choice
        The chosen `components`, whether the data `decided` for it, a `table` and the `runs`.

    Examples
    --------
    >>> from comparisons import choose
    >>> from ppl_mixture import example_data
    >>> choose(example_data(), 3, seed=1).components
    2
    """
    seed, x, sizes = resolve_seed(seed), as_observations(x), _sizes(components)
    settings = _for_any_size(with_rounding(Mixture() if model is None else model, x))
    bic = pd.Series({k: em(Mixture(k, **settings), x).bic for k in sizes})
    # The default prior follows the components' width, which a fit with the wrong K would misjudge.
    settings = _for_any_size(with_defaults(Mixture(int(bic.idxmin()), **settings), x))
    models = {k: with_defaults(Mixture(k, **settings), x) for k in sizes}

    found = _evidences(models, x, seed)
    runs, table = {k: one.run for k, one in found.items()}, _table(found)
    table["probability"] = softmax(table["log_evidence"].fillna(-np.inf))
    table = table.join(leave_one_out(runs)).assign(bic=bic)
    chosen, decided, reason = decide(table)
    doubts = [f"K = {k} has no evidence: {one.doubt}." for k, one in found.items() if one.doubt]
    notes = (*doubts, *_notes(table, chosen))
    result = Choice(chosen, decided, reason, table, runs, models[chosen], None, notes, seed)
    return _checked(result, models, x) if check else result


def _sizes(components: int | Iterable[int]) -> list[int]:
    if not isinstance(components, Iterable):
        components = range(1, whole_number("components", components, 1, MAX_LARGEST_K) + 1)
    sizes = sorted({whole_number("components", k, 1, MAX_LARGEST_K) for k in components})
    if len(sizes) < 2:
        raise InputError(f"A choice needs at least two numbers of components, not {sizes}.")
    return sizes


def _for_any_size(model: Mixture) -> dict[str, Any]:
    settings: dict[str, Any] = model.to_dict() | {"rounding": model.rounding}
    del settings["components"]
    if model.weights is not None:
        raise InputError("Known weights fix the number of components. To choose it, leave them out.")
    for name in settings.keys() & PER_COMPONENT:
        if len(set(settings[name])) > 1:
            raise InputError(f"{name} is {list(settings[name])}, but every K needs it. Give one number.")
        settings[name] = settings[name][0]
    return settings


def _evidences(models: Mapping[int, Mixture], x: np.ndarray, seed: int) -> dict[int, Evidence]:
    """A short run for every K, and a long one where the choice could turn on its error."""
    found = {}
    with progress("Fitting each K", len(models)) as advance:
        for k, model in models.items():
            # Each component adds coordinates to fit and to move, so warm-up and thinning grow with K.
            found[k] = evidence(model, x, draws=1000, warmup=40 + 20 * k, thin=2 * k, seed=seed)
            advance(1)
    table = _table(found)
    behind, errors = shortfalls(table)
    for k in table.index[~(behind - 2 * ERRORS * errors > TIE) & (table["se"] > _PRECISE)]:
        found[k] = evidence(models[k], x, thin=6 * k, seed=seed)
    return found


def _table(found: Mapping[int, Evidence]) -> pd.DataFrame:
    rows = [(one.log_evidence, one.se) for one in found.values()]
    return pd.DataFrame(rows, pd.Index(list(found), name="components"), ["log_evidence", "se"])


def _notes(table: pd.DataFrame, chosen: int) -> tuple[str, ...]:
    near_best = table.index[table["elpd_diff"] + 2 * table["elpd_diff_se"] >= 0]
    others = {
        "BIC is lowest at": table["bic"].idxmin(),
        "LOO is within 2 errors of its best from": near_best[0],
    }
    notes = [f"{words} K = {k}." for words, k in others.items() if k != chosen]
    if shaky := table.index[table["high_pareto_k"] > 0].tolist():
        notes.append(
            f"LOO is rough for K = {listing(shaky, 50)}: some points sway the fit too much "
            f"(Pareto k above {PARETO_LIMIT})."
        )
    return tuple(notes)


def _checked(result: Choice, models: Mapping[int, Mixture], x: np.ndarray) -> Choice:
    from ppl_mixture.reference.mixture.posterior import posterior_of

    problems = [Problem.of(model, x) for model in models.values()]
    runs = (smc(one.model, one, draws=500, seed=result.seed, density=posterior_of(one)) for one in problems)
    records = list(map(record_of, runs))
    table = result.table.assign(
        smc=[record["log_evidence"] for record in records],
        smc_se=[record["log_evidence_se"] for record in records],
    )
    gaps, errors = (table["log_evidence"] - table["smc"]).abs(), np.hypot(table["se"], table["smc_se"])
    if differing := table.index[gaps > _CHECK_ERRORS * errors].tolist():
        verdict = Verdict.DISAGREE
        note = f"SMC gives another evidence for K = {listing(differing, 50)}: one of the two missed a mode."
    elif rough := table.index[~(errors < _CHECK_PRECISION)].tolist():
        verdict, note = Verdict.INCONCLUSIVE, f"SMC is too rough to check K = {listing(rough, 50)}."
    else:
        verdict = Verdict.AGREE
        note = f"SMC confirms every evidence, to within {(gaps / errors).max():.1f} standard errors."
    who = "The SMC is ppl-mixture's own, run on PyMC's density of each model."
    decided = result.decided and verdict != Verdict.DISAGREE
    return replace(result, table=table, verdict=verdict, decided=decided, notes=(note, who, *result.notes))
