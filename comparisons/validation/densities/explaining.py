"""What a comparison of densities found, and its words."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from comparisons.validation.model.target import TargetModel
from comparisons.validation.results import EVIDENCE_COLUMNS, Validation
from comparisons.validation.samplers.protocol import Fault
from comparisons.validation.values import Point, Values, flat, quoted
from comparisons.verdict import Verdict

_USUAL_CAUSES = (
    "Usual causes: a variance, a precision and a standard deviation mixed up; a rate for a scale; a "
    "normalising constant that was dropped although it depends on this variable; a wrong count."
)
_NOT_FINITE = (
    "It is not finite at a state that the model allows. Usual causes: a wrong bound; the "
    "logarithm of 0, or of a product or a factorial that is out of range."
)
_OF_A_LOGARITHM = (
    "Usual causes: a Jacobian, which does not belong on the natural scale; a dropped normalising "
    "constant; a wrong count in a shape parameter."
)
_ONLY_INSIDE = (
    "A sampler that proposes such a state would accept it. Return -inf there. If your sampler never calls it "
    "outside the support, say so with inside_support=True (--inside-support)."
)
# A fitted multiple has an error of its own, so it may miss by this many times what rounding allows.
_FITS = 10
FEWEST_PAIRS = 5
"""Fewer pairs of states could all miss the part of the support in which it is wrong."""
_result = partial(Validation, method="density", false_alarm_rate=0.0)


class _Multiple(NamedTuple):
    """The error is `factor` times one term of the density, all of them, or the variable's logarithm."""

    of: Literal["term", "whole", "logarithm"]
    term: str = ""
    factor: float = 1.0


@dataclass(frozen=True)
class DensityFinding:
    """How the user's function compares with the model's when one variable changes."""

    block: str | None
    variable: str
    pairs: int = 0
    largest_error: float = 0.0
    wrong: bool = False
    cause: _Multiple | None = None
    where: tuple[Point, Point] | tuple[None, None] = (None, None)
    """The state and the data of an infinite error."""
    outside: bool = False
    """It is right inside the support, and has mass outside."""
    on_the_log_scale: bool = False
    """It is the right density of the variable's logarithm."""


def multiple_of(
    target: TargetModel, name: str, sides: list[Values], error: np.ndarray, allowed: np.ndarray
) -> _Multiple | None:
    """Is the error a multiple of something that we know?"""
    first, second = map(target.terms, sides)
    parts = {_Multiple("term", term): second[term] - first[term] for term in first}
    if sum(part.any() for part in parts.values()) > 1:
        parts[_Multiple("whole")] = np.sum(list(parts.values()), axis=0)
    if target.variables[name].kind in ("positive", "probability"):
        parts[_Multiple("logarithm", name)] = flat(np.log(sides[1][name]) - np.log(sides[0][name])).sum(
            axis=1
        )
    for candidate, part in parts.items():
        factor = float(np.median(error[part != 0] / part[part != 0])) if part.any() else 0.0
        if (np.abs(error - factor * part) <= _FITS * allowed).all():
            return candidate._replace(factor=factor)
    return None


def subject_of(block: str | None) -> str:
    return "the log density" if block is None else f"the conditional of `{block}`"


def explain_failed_call(fault: Fault, block: str | None, seed: int) -> Validation:
    return _result(Verdict.DISAGREE, seed=seed, **replace(fault, block=block).told_of(subject_of(block)))


def explain_density(findings: list[DensityFinding], inside_support: bool, seed: int) -> Validation:
    findings = sorted(findings, key=lambda finding: (not finding.wrong, -finding.largest_error))
    rows = [(f.variable, f.variable, "differs" if f.wrong else "matches", f.largest_error) for f in findings]
    evidence = pd.DataFrame([(*row, np.nan) for row in rows], columns=EVIDENCE_COLUMNS)
    result = partial(_result, seed=seed, evidence=evidence)
    worst, wrong = findings[0], [finding for finding in findings if finding.wrong]
    subject, name = subject_of(worst.block), worst.variable
    if wrong and all(finding.on_the_log_scale for finding in wrong):
        reason = f"{subject} is that of log({name}), with its Jacobian, and is right as that."
        advice = f"Subtract the Jacobian, log({name}), and validate again."
        return result(Verdict.INCONCLUSIVE, f"{reason} This check is on the variables' own scales.", advice)
    if wrong:
        others = dict.fromkeys(subject_of(f.block).capitalize() for f in wrong if f.block != worst.block)
        notes = tuple(f"{other} differs too." for other in others)
        failure = result(Verdict.DISAGREE, f"{subject} {_how(wrong)}", _advice(worst), notes=notes)
        return replace(failure, block=worst.block, variable=name, state=worst.where[0], data=worst.where[1])
    if untried := [f.variable for f in findings if f.pairs < FEWEST_PAIRS]:
        reason = f"in too few states can {quoted(untried)} change with both densities finite."
        advice = "Compute on the log scale, or declare the model with 5 to 20 observations."
        return result(Verdict.INCONCLUSIVE, reason, advice)
    subject, names = subject if worst.block is None else "every conditional", [f.variable for f in findings]
    reason = f"{subject} equals PyMC's up to a constant, in each of {quoted(names, len(names))}."
    if unbounded := [finding.variable for finding in findings if finding.outside]:
        reason += f" It is finite beyond the range of {quoted(unbounded)}, so the sampler must keep to it."
    return result(Verdict.AGREE, "inside the support " * bool(inside_support or unbounded) + reason, "")


def _how(wrong: list[DensityFinding]) -> str:
    if (worst := wrong[0]).outside:
        ruled_out = f"values of `{worst.variable}` that the model rules out"
        return f"gives mass to {ruled_out}. Inside the support it equals PyMC's."
    names = quoted(finding.variable for finding in wrong if finding.block == worst.block)
    size = f"by up to {worst.largest_error:.3g}"
    return f"differs from PyMC's by more than a constant: the difference depends on {names}, {size}."


def _advice(finding: DensityFinding) -> str:
    if finding.outside:
        return _ONLY_INSIDE
    if finding.cause is None:
        return _USUAL_CAUSES if np.isfinite(finding.largest_error) else _NOT_FINITE
    of, term, factor = finding.cause
    if of == "logarithm":
        return f"Yours has {factor:+.4g} * log({term}) more than the model's. {_OF_A_LOGARITHM}"
    usual = {-1.0: "is missing", 1.0: "is counted twice", -2.0: "has the wrong sign"}
    part = "the whole log density" if of == "whole" else f"the term of `{term}`"
    mistake = usual.get(round(factor, 4), f"is multiplied by {1 + factor:.4g}")
    return f"The difference is explained if {part} {mistake}."
