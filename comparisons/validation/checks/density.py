"""A hand-written log density, or full conditional, against PyMC's. No statistics are needed.

Change one variable at a time: the two densities must change by the same amount.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from comparisons.agreement.names import near_matches
from comparisons.validation.checks.faults import Fault, fault_of
from comparisons.validation.model.batching import Values
from comparisons.validation.model.quantities import points_and_data
from comparisons.validation.model.scattered import ScatteredStarts
from comparisons.validation.model.starts import SimulatedStarts, Unavailable, placeholder_data
from comparisons.validation.model.target import Target, count, flat, join, take
from comparisons.validation.printing import show
from comparisons.validation.results import EVIDENCE_COLUMNS, Validation
from comparisons.validation.settings import Settings
from comparisons.validation.user.signatures import Adapted
from comparisons.validation.user.surroundings import surroundings
from comparisons.validation.user.tasks import Stopped
from comparisons.verdict import Verdict
from ppl_mixture.spec.errors import InputError

type Density = Callable[..., Any]

_POINTS = 64
_FEWEST_PAIRS = 5
_UNDERFLOW = -700
_GENERAL_CAUSES = (
    "Usual causes: a variance, a precision and a standard deviation mixed up; a rate for a scale; a "
    "normalising constant that was dropped although it depends on this variable; a wrong count."
)


@dataclass(frozen=True)
class _Finding:
    block: str | None
    variable: str
    pairs: int
    largest_error: float
    wrong: bool
    cause: str = ""
    state: dict[str, Any] | None = None
    data: dict[str, Any] | None = None


def check_density(
    target: Target,
    settings: Settings,
    log_density: Density | None,
    conditionals: Mapping[Any, Density] | None,
) -> Validation:
    if conditionals is None:
        assert log_density is not None
        blocks = {None: (list(target.variables), Adapted(log_density, ("state", "data"), "log_density"))}
    else:
        blocks = _conditional_blocks(target, conditionals)
    points, findings = _points(target, settings), []
    try:
        for block, (names, function) in blocks.items():
            mine = _Mine(target, settings, block, names, function)
            findings += [_compare(target, mine, points, name) for name in names]
    except Fault as fault:
        details = {
            "block": fault.block,
            "state": fault.state,
            "data": fault.data,
            "traceback": fault.traceback,
        }
        reason = f"{_subject(fault.block)} {fault.problem.rstrip('.')}."
        return settings.result(Verdict.DISAGREE, reason, fault.advice, "density", **details)
    return _verdict(
        settings, sorted(findings, key=lambda finding: (not finding.wrong, -finding.largest_error))
    )


def _conditional_blocks(
    target: Target, conditionals: Mapping[Any, Density]
) -> dict[Any, tuple[list[str], Adapted]]:
    if not isinstance(conditionals, Mapping) or not conditionals:
        raise InputError("conditionals must be a dict with a function for each variable: {'mu': log_p_mu}.")
    blocks = {}
    for key, function in conditionals.items():
        names = [str(name) for name in key] if isinstance(key, tuple) else [str(key)]
        if unknown := [name for name in names if name not in target.variables]:
            known = near_matches(unknown[0], target.variables) or target.variables
            raise InputError(f"The model has no free variable `{unknown[0]}`. It has {', '.join(known)}.")
        blocks[", ".join(names)] = names, Adapted(function, ("state", "data"), f"The conditional of `{key}`")
    return blocks


def _subject(block: str | None) -> str:
    return "the log density" if block is None else f"the conditional of `{block}`"


def _points(target: Target, settings: Settings) -> Values:
    """Points from the prior, and near the posterior. Rows i and i + 1, for even i, share their data."""
    rng = settings.next_rng()
    parts = []
    try:
        simulated = take(SimulatedStarts(target, rng).sample, slice(_POINTS))
    except Unavailable:
        pass
    else:
        # Placeholder zeros would hide most mistakes in the likelihood.
        own_data = {name: np.repeat(simulated[name][::2], 2, axis=0) for name in target.observed}
        parts.append(simulated | own_data if placeholder_data(target) else target.with_observed(simulated))
    return join([*parts, ScatteredStarts(target, rng).sample])


@dataclass(frozen=True)
class _Mine:
    """The user's function, over many points."""

    target: Target
    settings: Settings
    block: str | None
    names: list[str]
    function: Adapted

    def __call__(self, values: Values, may_underflow: np.ndarray) -> np.ndarray:
        results = np.full(count(values), np.nan)
        with surroundings([self.function.function], self.settings.next_seed()):
            for index, (state, data) in enumerate(_as_given(self.target, values)):
                try:
                    returned = self.function(state, data)
                except (Exception, SystemExit) as error:
                    stop = Stopped.by(error, index)
                    if stop.numerical and may_underflow[index]:
                        continue
                    fault = fault_of(stop, *next(_as_given(self.target, take(values, [index]))))
                    fault.block = self.block
                    raise fault from None
                results[index] = self._number(returned, values[self.names[0]][index])
        return results

    def _number(self, returned: Any, value: np.ndarray) -> float:
        log_density = getattr(returned, "logpmf", None) or getattr(returned, "logpdf", None)
        try:
            numbers = np.asarray(
                log_density(value) if log_density and len(self.names) == 1 else returned, dtype=float
            )
        except (TypeError, ValueError):
            numbers = None
        if numbers is None or returned is None or numbers.size not in (1, np.size(value)):
            raise InputError(
                f"{_subject(self.block).capitalize()} returned {show(returned)}. It must return the "
                "log density at "
                "`state` as a number; a conditional may also return a frozen SciPy distribution."
            )
        return float(numbers.sum())


def _as_given(target: Target, values: Values) -> Any:
    return points_and_data({name: values[name] for name in target.variables}, target.data(values))


def _compare(target: Target, mine: _Mine, points: Values, name: str) -> _Finding:
    first = points
    second = points | {name: points[name][np.arange(count(points)) ^ 1]}
    usable = flat(first[name] != second[name]).any(axis=1)
    for side in (first, second):
        usable &= np.isfinite(target.log_density(side)) & target.within_transforms(side)
    if not usable.any():
        return _Finding(mine.block, name, 0, 0.0, False)
    first, second = take(first, usable), take(second, usable)
    heights = np.array([target.log_density(side) for side in (first, second)])
    rounding = _rounding(target, first) + _rounding(target, second)
    fragile = (heights.min(axis=0) < _UNDERFLOW) | (rounding > 1e-3)
    with np.errstate(all="ignore"):
        right = heights[1] - heights[0]
        error = mine(second, fragile) - mine(first, fragile) - right
    # A density that is exponentiated on the way loses its digits just before it underflows.
    counted = (np.isfinite(error) | ~fragile) & (np.abs(heights + 730) > 30).all(axis=0) & (rounding < 1e-3)
    allowed = 1e-6 * (1 + np.abs(right)) + 1e-11 * np.abs(heights).max(axis=0) + rounding
    excess = np.where(counted, np.nan_to_num(np.abs(error) / allowed, nan=np.inf, posinf=np.inf), 0)
    # Far out in the tails a guard such as log(p + 1e-300) is no mistake, so ordinary pairs decide.
    wrong = (excess > 1) & ~fragile if (counted & ~fragile).sum() >= _FEWEST_PAIRS else excess > 1
    largest = float(
        np.abs(
            np.nan_to_num(error[wrong if wrong.any() else counted], nan=np.inf, posinf=np.inf, neginf=np.inf)
        ).max(initial=0)
    )
    if not wrong.any():
        return _Finding(mine.block, name, int(counted.sum()), largest, False)
    cause = _cause(
        target, name, take(first, counted), take(second, counted), error[counted], allowed[counted]
    )
    state, data = (
        next(_as_given(target, take(first, [int(np.argmax(excess * wrong > 1))])))
        if np.isinf(largest)
        else (None, None)
    )
    return _Finding(mine.block, name, int(counted.sum()), largest, True, cause, state, data)


def _rounding(target: Target, values: Values) -> np.ndarray:
    """What log(1 - p) loses when p is near 1."""
    binary = [rv.name for rv in target.model.observed_RVs if rv.owner.op.name in ("bernoulli", "binomial")]
    terms = target.elementwise_terms(values, binary)
    trials = {name: np.maximum(1, target.observed[name].max()) for name in binary}
    losses = [
        1e-14 * np.exp(np.minimum(-flat(term) / trials[name], 100)).sum(axis=1)
        for name, term in terms.items()
    ]
    return np.sum([np.zeros(count(values)), *losses], axis=0)


def _cause(
    target: Target, name: str, first: Values, second: Values, error: np.ndarray, allowed: np.ndarray
) -> str:
    """Is the error a multiple of something that we know?"""
    if not np.isfinite(error).all():
        return (
            "It is not finite at a state that the model allows. Usual causes: a wrong bound; the "
            "logarithm of 0."
        )
    ends = [target.terms(side) for side in (first, second)]
    parts = {f"the term of `{term}`": ends[1][term] - ends[0][term] for term in ends[0]}
    if sum(part.any() for part in parts.values()) > 1:
        parts["the whole log density"] = np.sum(list(parts.values()), axis=0)
    if target.variables[name].kind in ("positive", "probability"):
        logs = [flat(np.log(side[name])).sum(axis=1) for side in (first, second)]
        parts[f"log({name})"] = logs[1] - logs[0]
    for label, part in parts.items():
        factor = float(np.median(error[part != 0] / part[part != 0])) if part.any() else 0.0
        if (np.abs(error - factor * part) > 10 * allowed).any():
            continue
        if label.startswith("log("):
            return (
                f"Yours has {factor:+.4g} * {label} more than the model's. Usual causes: a Jacobian, "
                "which does not "
                "belong on the natural scale; a dropped normalising constant; a wrong count in a "
                "shape parameter."
            )
        described = {-1.0: "is missing", 1.0: "is counted twice", -2.0: "has the wrong sign"}
        return (
            f"The difference is explained if {label} "
            f"{described.get(round(factor, 4), f'is multiplied by {1 + factor:.4g}')}."
        )
    return _GENERAL_CAUSES


def _verdict(settings: Settings, findings: list[_Finding]) -> Validation:
    rows = [
        (f.variable, f.variable, "differs" if f.wrong else "matches", f.largest_error, np.nan)
        for f in findings
    ]
    details: dict[str, Any] = {"evidence": pd.DataFrame(rows, columns=EVIDENCE_COLUMNS)}
    worst = findings[0]
    if worst.wrong:
        wrong = [f for f in findings if f.wrong]
        names = " and ".join(f"`{f.variable}`" for f in wrong if f.block == worst.block)
        reason = (
            f"{_subject(worst.block)} differs from PyMC's by more than a constant: the difference depends on "
            f"{names}, by up to {worst.largest_error:.3g}."
        )
        others = dict.fromkeys(
            f"{_subject(f.block).capitalize()} differs too." for f in wrong if f.block != worst.block
        )
        details |= {
            "block": worst.block,
            "variable": worst.variable,
            "state": worst.state,
            "data": worst.data,
        }
        return settings.result(
            Verdict.DISAGREE, reason, worst.cause, "density", notes=tuple(others), **details
        )
    if untried := [f"`{f.variable}`" for f in findings if f.pairs < _FEWEST_PAIRS]:
        reason = (
            f"too few states were found at which {' and '.join(untried)} can change and both "
            "densities are finite."
        )
        advice = "Compute on the log scale, or declare the model with 5 to 20 observations."
        return settings.result(Verdict.INCONCLUSIVE, reason, advice, "density", **details)
    subject = "the log density equals" if worst.block is None else "every conditional equals"
    reason = (
        f"{subject} PyMC's up to a constant, in each of {', '.join(f'`{f.variable}`' for f in findings)}."
    )
    return settings.result(Verdict.AGREE, reason, "", "density", **details)
