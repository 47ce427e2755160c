"""A hand-written log density, or full conditional, against PyMC's. No statistics are needed.

Change one variable at a time: the two densities must change by the same amount.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from comparisons.validation.densities.calling import UsersDensity
from comparisons.validation.densities.explaining import (
    FEWEST_PAIRS,
    DensityFinding,
    explain_density,
    explain_failed_call,
    multiple_of,
)
from comparisons.validation.model.labels import Labels
from comparisons.validation.model.rough_starts import RoughStarts, settled
from comparisons.validation.model.starts import SimulatedStarts, Unavailable
from comparisons.validation.model.target import TargetModel
from comparisons.validation.results import Validation
from comparisons.validation.samplers.protocol import Fault
from comparisons.validation.samplers.signatures import adapted
from comparisons.validation.settings import CheckSettings
from comparisons.validation.values import Values, count, flat, join, spread_out, take
from comparisons.wording import near_matches
from ppl_mixture.support.errors import InputError

# From each source. A mistake in a formula shows at nearly every point, so few are needed.
_POINTS = 64
# exp() underflows below this, and has lost its digits within so much more.
_UNDERFLOW, _DENORMAL = -700, 60
# A pair is not judged where log(1 - p) alone may lose this much.
_TOO_ROUGH = 1e-3
# A state whose log density is this far below the best, and 1 more for each unknown, is never visited.
_FAR_DOWN = 50
# Within this much of the best, a density that has only a floor errs by less than the second number.
_NEAR, _EXACT = 8, 1e-7
_BEST = ""
"""The key, beside the variables, of the highest log density known for each point's data."""
# An error under this changes no probability by more than a ten-thousandth.
_HARMLESS = 1e-4
# What a sum of terms may lose, as a share of their sizes; and PyMC's own constants, of a difference.
_SINGLE_PRECISION, _DOUBLE_PRECISION, _RELATIVE = 2e-6, 1e-11, 1e-6
# A finite value this far below the density inside is a way of writing minus infinity.
_NO_MASS = 700
# A missing bound shows at any point and element, so a few of each are moved.
_MOVED_POINTS, _ELEMENTS = 16, 8
# From just past a bound to far beyond it, in units of the element's own spread.
_DISTANCES = 2.0 ** np.arange(-3, 5)


def check_density(
    target: TargetModel, settings: CheckSettings, log_density: Any, conditionals: Any, inside_support: bool
) -> Validation:
    """One of `log_density` and `conditionals` is None."""
    if conditionals is None:
        whole = adapted(log_density, ("state", "data"), "log_density")
        densities = [UsersDensity(target, settings, None, list(target.variables), whole)]
    else:
        densities = list(_conditionals(target, settings, conditionals))
    points, findings = _points(target, settings), []
    for mine in densities:
        try:
            found = [_compare(mine, points, name) for name in mine.names]
            if not (inside_support or any(finding.wrong for finding in found)):
                found = [_beyond_the_bounds(mine, points, finding) for finding in found]
        except Fault as fault:
            return explain_failed_call(fault, mine.block, settings.seed)
        findings += found
    return explain_density(findings, inside_support, settings.seed)


def _conditionals(target: TargetModel, settings: CheckSettings, given: object) -> Iterator[UsersDensity]:
    if not isinstance(given, Mapping) or not given:
        raise InputError("conditionals must be a dict with a function for each variable: {'mu': log_p_mu}.")
    for key, function in given.items():
        names = [str(name) for name in key] if isinstance(key, tuple) else [str(key)]
        if unknown := [name for name in names if name not in target.variables]:
            known = near_matches(unknown[0], target.variables) or target.variables
            raise InputError(f"The model has no free variable `{unknown[0]}`. It has {', '.join(known)}.")
        function = adapted(function, ("state", "data"), f"The conditional of `{key}`")
        yield UsersDensity(target, settings, ", ".join(names), names, function)


def _points(target: TargetModel, settings: CheckSettings) -> Values:
    """Points from the prior, near the posterior and in it. Rows i and i + 1, for even i, share their data."""
    rng, parts = settings.next_rng(), []
    rough = RoughStarts(target, rng)
    with suppress(Unavailable):
        simulated = take(SimulatedStarts(target, rng).sample, slice(_POINTS))
        # Placeholder zeros would hide most mistakes in the likelihood.
        own_data = {name: np.repeat(simulated[name][::2], 2, axis=0) for name in target.observed}
        parts.append(simulated | own_data if target.placeholder_data else target.with_observed(simulated))
    if not target.placeholder_data:
        parts.append(target.typed(settled(rough.moves, take(rough.sample, slice(_POINTS // 2)), rng)))
    points = join([*parts, rough.sample])
    heights = np.nan_to_num(target.log_density(points), nan=-np.inf)
    best = np.full(len(heights), np.inf if target.placeholder_data else heights.max())
    if target.placeholder_data and parts:  # The first of each pair is a draw from its own posterior.
        best[:_POINTS] = np.repeat(heights[:_POINTS:2], 2)
    return points | {_BEST: best}


def _compare(mine: UsersDensity, points: Values, name: str) -> DensityFinding:
    target, swapped = mine.target, points | {name: points[name][np.arange(count(points)) ^ 1]}
    usable = flat(points[name] != swapped[name]).any(axis=1) & target.allows(points) & target.allows(swapped)
    if not usable.any():
        return DensityFinding(mine.block, name)
    sides, best = [take(points, usable), take(swapped, usable)], points[_BEST][usable]
    heights = np.array([target.log_density(side) for side in sides])
    rounding = _rounding(target, sides[0]) + _rounding(target, sides[1])
    # Underflow is excused only where a sampler would never go.
    remote = heights < np.minimum(_UNDERFLOW, best - _FAR_DOWN - target.unknowns)
    fragile = remote.any(axis=0) | (rounding > _TOO_ROUGH)
    right, given = heights[1] - heights[0], np.array([mine(side, fragile) for side in sides])
    error = given[1] - given[0] - right
    arithmetic = _DOUBLE_PRECISION * np.abs(heights).max(axis=0) + _single_precision(target, sides, given)
    size = np.where(np.isnan(error), np.inf, np.abs(error))
    # A density that is exponentiated on the way loses its digits just before it underflows.
    denormal = (remote & (heights >= _UNDERFLOW - _DENORMAL)).any(axis=0)
    lost = (~np.isfinite(given) & ~remote).any(axis=0) & (rounding < _TOO_ROUGH)
    counted = (np.isfinite(error) | ~fragile) & ~denormal & (rounding < _TOO_ROUGH) | lost
    allowed = _RELATIVE * (1 + np.abs(right)) + arithmetic + rounding
    wrong = counted & (size > allowed + _HARMLESS)
    # Far out in the tails a guard such as log(p + 1e-300) is no mistake, so ordinary pairs decide.
    wrong = lost | (wrong & ~fragile if (counted & ~fragile).sum() >= FEWEST_PAIRS else wrong)
    near = counted & (heights.min(axis=0) > best - _NEAR - target.unknowns)
    if near.sum() >= FEWEST_PAIRS and (size <= _EXACT + arithmetic)[near].all():
        # A floor such as log(p + 1e-12) errs only where both densities have no mass to speak of.
        wrong &= ~(np.isfinite(best) & (heights.min(axis=0) + size < best - 2 * _NEAR - target.unknowns))
    largest = float(size[wrong if wrong.any() else counted].max(initial=0))
    finding = DensityFinding(mine.block, name, int(counted.sum()), largest, bool(wrong.any()))
    if not finding.wrong:
        return finding
    if np.isinf(largest):
        return replace(finding, where=mine.given(sides[0], wrong.argmax()))
    cause = multiple_of(
        target, name, [take(side, counted) for side in sides], error[counted], allowed[counted]
    )
    is_a_jacobian = cause is not None and cause.of == "logarithm" and round(cause.factor, 3) == 1
    of_the_log = is_a_jacobian and mine.reads_only_the_log(sides[0], name)
    return replace(finding, cause=cause, on_the_log_scale=of_the_log)


def _beyond_the_bounds(mine: UsersDensity, points: Values, finding: DensityFinding) -> DensityFinding:
    """NaN and exceptions are no mass: a sampler rejects the one, and stops at the other."""
    if not (pairs := _outside_the_support(mine.target, points, finding.variable)):
        return finding
    inside, outside = (mine(side, None) for side in pairs)
    if not (has_mass := outside > inside - _NO_MASS).any():
        return finding
    if mine.target.variables[finding.variable].discrete:  # As a rule its values are listed, not proposed.
        return replace(finding, outside=True)
    where = mine.given(pairs[1], np.nanargmax(np.where(has_mass, outside - inside, -np.inf)))
    return replace(finding, largest_error=np.inf, wrong=True, where=where, outside=True)


def _single_precision(target: TargetModel, sides: list[Values], given: np.ndarray) -> np.ndarray | float:
    """What a sum of the terms may lose, if every value that the user gave fits a float32."""
    if (np.nan_to_num(given) != np.nan_to_num(given).astype(np.float32)).any():
        return 0.0
    sizes = [np.abs(term) for side in sides for term in target.terms(side).values()]
    return _SINGLE_PRECISION * np.sum([*sizes, *np.nan_to_num(np.abs(given), posinf=0)], axis=0)


def _rounding(target: TargetModel, values: Values) -> np.ndarray:
    """What log(1 - p) loses when p is near 1."""
    binary = [rv.name for rv in target.model.observed_RVs if rv.owner.op.name in ("bernoulli", "binomial")]
    loss = np.zeros(count(values))
    for name, term in target.elementwise_terms(values, binary).items():
        loss += 1e-14 * np.exp(np.minimum(-flat(term) / max(1, target.observed[name].max()), 100)).sum(axis=1)
    return loss


def _outside_the_support(target: TargetModel, points: Values, name: str) -> tuple[Values, Values] | None:
    """Pairs that differ in one element of `name`: the model allows the first, and not the second."""
    is_a_label = target.model[name].owner.op.name in ("categorical", "bernoulli")
    # No sampler proposes a label that does not exist, or leaves an equation such as a sum of zero.
    if is_a_label or target.obeys_an_equation(name):
        return None
    usable = np.flatnonzero(target.allows(points))
    if not len(usable):
        return None
    inside = take(points, usable[spread_out(len(usable), _MOVED_POINTS)])
    # An ordering that only picks one of equal labellings rules out nothing that matters.
    confined = name in target.constrained and Labels.find(target, inside) is None
    pairs = []
    for moved in _moved(target, inside[name], name):
        beyond = inside | {name: moved}
        ruled_out = ~(target.log_density(beyond) > -np.inf) | (confined & ~target.within_transforms(beyond))
        if ruled_out.any():
            pairs.append((take(inside, ruled_out), take(beyond, ruled_out)))
    return (join(first for first, _ in pairs), join(second for _, second in pairs)) if pairs else None


def _moved(target: TargetModel, values: np.ndarray, name: str) -> Iterator[np.ndarray]:
    variable, table = target.variables[name], flat(values)
    for element in spread_out(variable.size, _ELEMENTS):
        low, high = np.quantile(table[:, element], [0.25, 0.75])
        for distance in (*_DISTANCES, *-_DISTANCES):
            step = distance * ((high - low) or 1.0)
            moved = table.copy()
            moved[:, element] += int(np.sign(step) * np.ceil(abs(step))) if variable.discrete else step
            if variable.kind == "simplex":  # Its neighbour gives what it takes.
                moved[:, element - 1 if element % variable.shape[-1] else element + 1] -= step
            yield moved.reshape(values.shape)
