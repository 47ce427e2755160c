"""A hand-written log density, or full conditional, against PyMC's. No statistics are needed.

Change one variable at a time: the two densities must change by the same amount.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from comparisons.validation.densities.calling import UsersDensity, as_given, reads_only_the_log, subject_of
from comparisons.validation.densities.explaining import cause_of
from comparisons.validation.densities.outside import outside_the_support
from comparisons.validation.invariance.impossible_values import Fault
from comparisons.validation.model.dispersed import settled
from comparisons.validation.model.rough_starts import RoughStarts
from comparisons.validation.model.starts import SimulatedStarts, Unavailable, placeholder_data
from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values, count, flat, join, take
from comparisons.validation.results import EVIDENCE_COLUMNS, Validation
from comparisons.validation.samplers.signatures import Adapted
from comparisons.validation.settings import CheckSettings
from comparisons.verdict import Verdict
from comparisons.wording import near_matches
from ppl_mixture.support.errors import InputError

type Density = Callable[..., Any]

_POINTS = 64
_FEWEST_PAIRS = 5
_UNDERFLOW = -700
# A state whose log density is this far below the best, and 1 more for each unknown, is never visited.
_FAR_DOWN = 50
# Within this much of the best, a density that has only a floor errs by less than the second number.
_NEAR, _EXACT = 8, 1e-7
_BEST = ""
"""The key, beside the variables, of the highest log density known for each point's data."""
# An error under this changes no probability by more than a ten-thousandth.
_HARMLESS = 1e-4
# What a sum of single-precision terms may lose, as a share of their sizes.
_SINGLE_PRECISION = 2e-6
# A finite value this far below the density inside is a way of writing minus infinity.
_NO_MASS = 700
_ONLY_INSIDE = (
    "A sampler that proposes such a state would accept it. Return -inf there. If your sampler never calls it "
    "outside the support, say so with inside_support=True (--inside-support)."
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
    outside: bool = False
    """It is right inside the support, and has mass outside."""
    on_the_log_scale: bool = False
    """It is the right density of the variable's logarithm."""


def check_density(
    target: TargetModel,
    settings: CheckSettings,
    log_density: Density | None,
    conditionals: Mapping[Any, Density] | None,
    *,
    inside_support: bool = False,
) -> Validation:
    if conditionals is None:
        assert log_density is not None
        blocks = {None: (list(target.variables), Adapted(log_density, ("state", "data"), "log_density"))}
    else:
        blocks = _conditional_blocks(target, conditionals)
    points, findings = _points(target, settings), []
    try:
        for block, (names, function) in blocks.items():
            mine = UsersDensity(target, settings, block, names, function)
            found = [_compare(target, mine, points, name) for name in names]
            if not (inside_support or any(finding.wrong for finding in found)):
                found = [_beyond_the_bounds(target, mine, points, finding) for finding in found]
            findings += found
    except Fault as fault:
        details = {
            "block": fault.block,
            "state": fault.state,
            "data": fault.data,
            "traceback": fault.traceback,
        }
        reason = f"{subject_of(fault.block)} {fault.problem.rstrip('.')}."
        return settings.result(Verdict.DISAGREE, reason, fault.advice, "density", **details)
    return _verdict(
        settings,
        sorted(findings, key=lambda finding: (not finding.wrong, -finding.largest_error)),
        inside_support,
    )


def _conditional_blocks(
    target: TargetModel, conditionals: Mapping[Any, Density]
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


def _points(target: TargetModel, settings: CheckSettings) -> Values:
    """Points from the prior, near the posterior and in it. Rows i and i + 1, for even i, share their data."""
    rng, parts = settings.next_rng(), []
    scattered = RoughStarts(target, rng)
    with suppress(Unavailable):
        simulated = take(SimulatedStarts(target, rng).sample, slice(_POINTS))
        # Placeholder zeros would hide most mistakes in the likelihood.
        own_data = {name: np.repeat(simulated[name][::2], 2, axis=0) for name in target.observed}
        parts.append(simulated | own_data if placeholder_data(target) else target.with_observed(simulated))
    if not placeholder_data(target):
        parts.append(target.typed(settled(scattered.moves, take(scattered.sample, slice(_POINTS // 2)), rng)))
    points = join([*parts, scattered.sample])
    heights = np.nan_to_num(target.log_density(points), nan=-np.inf)
    best = np.full(len(heights), np.inf if placeholder_data(target) else heights.max())
    if placeholder_data(target) and parts:  # The first of each pair is a draw from its own posterior.
        best[:_POINTS] = np.repeat(heights[:_POINTS:2], 2)
    return points | {_BEST: best}


def _compare(target: TargetModel, mine: UsersDensity, points: Values, name: str) -> _Finding:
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
    # Underflow is excused only where a sampler would never go.
    remote = heights < np.minimum(_UNDERFLOW, first[_BEST] - _FAR_DOWN - target.unknowns)
    fragile = remote.any(axis=0) | (rounding > 1e-3)
    with np.errstate(all="ignore"):
        right = heights[1] - heights[0]
        given = np.array([mine(side, fragile) for side in (first, second)])
        error = given[1] - given[0] - right
        if (np.nan_to_num(given) == np.nan_to_num(given).astype(np.float32)).all():
            sizes = [np.abs(term) for side in (first, second) for term in target.terms(side).values()]
            single = _SINGLE_PRECISION * (
                np.sum(sizes, axis=0) + np.nan_to_num(np.abs(given), posinf=0).sum(axis=0)
            )
        else:
            single = 0.0
    # A density that is exponentiated on the way loses its digits just before it underflows.
    counted = (np.isfinite(error) | ~fragile) & ((np.abs(heights + 730) > 30) | ~remote).all(axis=0)
    lost = (~np.isfinite(given) & ~remote).any(axis=0) & (rounding < 1e-3)
    counted = counted & (rounding < 1e-3) | lost
    allowed = 1e-6 * (1 + np.abs(right)) + 1e-11 * np.abs(heights).max(axis=0) + rounding + single
    excess = np.where(
        counted, np.nan_to_num(np.abs(error) / (allowed + _HARMLESS), nan=np.inf, posinf=np.inf), 0
    )
    # Far out in the tails a guard such as log(p + 1e-300) is no mistake, so ordinary pairs decide.
    wrong = (excess > 1) & ~fragile if (counted & ~fragile).sum() >= _FEWEST_PAIRS else excess > 1
    wrong |= lost
    near = counted & (heights.min(axis=0) > first[_BEST] - _NEAR - target.unknowns)
    exact = np.abs(error) <= _EXACT + 1e-11 * np.abs(heights).max(axis=0) + single
    if near.sum() >= _FEWEST_PAIRS and exact[near].all():
        # A floor such as log(p + 1e-12) errs only where both densities have no mass to speak of.
        lowest = heights.min(axis=0) + np.nan_to_num(np.abs(error), nan=np.inf, posinf=np.inf)
        wrong &= ~(np.isfinite(first[_BEST]) & (lowest < first[_BEST] - 2 * _NEAR - target.unknowns))
    largest = float(
        np.abs(
            np.nan_to_num(error[wrong if wrong.any() else counted], nan=np.inf, posinf=np.inf, neginf=np.inf)
        ).max(initial=0)
    )
    if not wrong.any():
        return _Finding(mine.block, name, int(counted.sum()), largest, False)
    cause = cause_of(
        target, name, take(first, counted), take(second, counted), error[counted], allowed[counted]
    )
    state, data = (
        next(as_given(target, take(first, [int(np.argmax(excess * wrong > 1))])))
        if np.isinf(largest)
        else (None, None)
    )
    finding = _Finding(mine.block, name, int(counted.sum()), largest, True, cause, state, data)
    is_a_jacobian = cause.startswith(f"Yours has +1 * log({name}) ")
    return replace(finding, on_the_log_scale=is_a_jacobian and reads_only_the_log(mine, first, name))


def _beyond_the_bounds(
    target: TargetModel, mine: UsersDensity, points: Values, finding: _Finding
) -> _Finding:
    """NaN and exceptions are no mass: a sampler rejects the one, and stops at the other."""
    if not (pairs := outside_the_support(target, points, finding.variable)):
        return finding
    inside, outside = (mine(side, None) for side in pairs)
    if not (has_mass := outside > inside - _NO_MASS).any():
        return finding
    if target.variables[finding.variable].discrete:  # As a rule its values are listed, not proposed.
        return replace(finding, outside=True)
    state, data = next(
        as_given(target, take(pairs[1], [int(np.nanargmax(np.where(has_mass, outside - inside, -np.inf)))]))
    )
    return _Finding(
        mine.block, finding.variable, len(inside), np.inf, True, _ONLY_INSIDE, state, data, outside=True
    )


def _rounding(target: TargetModel, values: Values) -> np.ndarray:
    """What log(1 - p) loses when p is near 1."""
    binary = [rv.name for rv in target.model.observed_RVs if rv.owner.op.name in ("bernoulli", "binomial")]
    terms = target.elementwise_terms(values, binary)
    trials = {name: np.maximum(1, target.observed[name].max()) for name in binary}
    losses = [
        1e-14 * np.exp(np.minimum(-flat(term) / trials[name], 100)).sum(axis=1)
        for name, term in terms.items()
    ]
    return np.sum([np.zeros(count(values)), *losses], axis=0)


def _verdict(settings: CheckSettings, findings: list[_Finding], inside_support: bool) -> Validation:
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
            f"{subject_of(worst.block)} differs from PyMC's by more than a constant: the "
            f"difference depends on {names}, by up to {worst.largest_error:.3g}."
        )
        if worst.outside:
            reason = (
                f"{subject_of(worst.block)} gives mass to values of `{worst.variable}` that the "
                "model rules out. Inside the support it equals PyMC's."
            )
        if all(f.on_the_log_scale for f in wrong):
            reason = (
                f"{subject_of(worst.block)} is that of log({worst.variable}), with its Jacobian, "
                "and is right as that. This check is on the variables' own scales."
            )
            advice = f"Subtract the Jacobian, log({worst.variable}), and validate again."
            return settings.result(Verdict.INCONCLUSIVE, reason, advice, "density", **details)
        others = dict.fromkeys(
            f"{subject_of(f.block).capitalize()} differs too." for f in wrong if f.block != worst.block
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
    if unbounded := [f"`{f.variable}`" for f in findings if f.outside]:
        reason = (
            f"inside the support {reason} It is finite beyond the range of {' and '.join(unbounded)}, so the "
            "sampler must keep to that range itself."
        )
    return settings.result(
        Verdict.AGREE, f"inside the support {reason}" if inside_support else reason, "", "density", **details
    )
