"""What would this run have found? Faults are planted in the user's own chains, to see.

Weighting a chain's rows by 1 + d * z, where z is one element's score within the chain, shifts that element
by d posterior sd, and weighting by 1 + d * (z^2 - 1) widens it by the share d. The other elements follow as
far as they are correlated with it, which makes these the hardest such faults to see.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comparisons.validation.invariance.betting import Pool
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.quantities import Aspect, Elements
from comparisons.validation.model.scores import ranked
from comparisons.validation.results import coverage_table
from comparisons.validation.values import Values, count, flat, row_count, spread_out, take

# "Agree" needs to see a spread that is off by this many times the tolerance,
_SPREAD_PER_SHIFT = 2
# and a loop that ignores its data in this share of its runs.
_UNTIED_SHARE = 0.5
# Pairs of rows from which the responses are estimated, as far as their features touch so many numbers.
_FEWEST_PAIRS, _MOST_PAIRS, _MOST_WORK = 400, 2_000, 30_000_000
PINNED = 0.05
"""A label that changes less often than this is tested, but has no sd to speak of, and so no bound."""
_OF_SHIFT: tuple[Aspect, ...] = ("location", "value", "place")
_OF_SPREAD: tuple[Aspect, ...] = ("spread", "size", "width")


@dataclass(frozen=True)
class Bound:
    """The smallest faults that would very likely have shown, in the element where that is hardest."""

    coverage: pd.DataFrame
    weakest: str
    untied: str | None = None
    """A variable whose tie to the data could not be tested."""
    of_others: float = 0.0
    """The same shift, for tested quantities that belong to no variable."""

    @property
    def shift(self) -> float:
        largest = self.coverage["shift"].max()
        return math.inf if pd.isna(largest) else max(float(largest), self.of_others)

    @property
    def spread(self) -> float:
        return float(self.coverage["spread"].fillna(0).max())

    def within(self, tolerance: float) -> bool:
        return self.shift <= tolerance and self.spread <= _SPREAD_PER_SHIFT * tolerance and not self.untied


@dataclass(frozen=True)
class _Response:
    """How much a fault of size 1 moves some features. Both arrays are shaped (feature, element)."""

    features: np.ndarray
    effects: np.ndarray

    def bound(self, visible: np.ndarray) -> np.ndarray:
        return np.where(self.effects > 0, visible[self.features] / self.effects, np.inf).min(axis=0)


class PlantedFaults:
    """For replicates of one length, from chains that are many times as long as their memory."""

    def __init__(self, trial: Trial, starts: Values, rows: Values, length: int) -> None:
        quantities, lag = trial.quantities, min(length, row_count(rows) // 2)
        pairs = int(np.clip(_MOST_WORK // quantities.work, _FEWEST_PAIRS, _MOST_PAIRS))
        early = spread_out(row_count(rows) - lag, max(2, pairs // count(starts)))
        ends = (trial.row_by_row(starts, take(rows, np.s_[:, at])) for at in (early, early + lag))
        first, second = map(trial.features, ends)
        self._changes, self._column = second - first, quantities.column
        self._terms = np.flatnonzero([feature.aspect == "term" for feature in quantities.features])
        self._responses: dict[Elements, tuple[np.ndarray, _Response, _Response]] = {}
        for name, elements in quantities.elements.items():
            z = ranked(rows[name].reshape(count(starts), row_count(rows), -1), axis=1)
            z /= np.sqrt((z**2).mean(axis=(0, 1))) + 1e-300
            shift, spread = ((x[:, early + lag] - x[:, early]).reshape(len(first), -1) for x in (z, z**2))
            free = np.count_nonzero(shift, axis=0) >= PINNED * len(shift) * elements.variable.discrete
            self._responses[elements] = (
                np.flatnonzero(elements.varies & free),
                self._response(elements, shift, _OF_SHIFT),
                self._response(elements, spread, _OF_SPREAD),
            )
        self._ties = _data_ties(trial)

    def _response(self, elements: Elements, tilt: np.ndarray, aspects: tuple[Aspect, ...]) -> _Response:
        """A tilted law moves a feature by half the mean product of the two changes, less its error."""
        names, column = elements.names, self._column
        own = [[column[aspect, name] for name in names] for aspect in aspects if (aspect, names[0]) in column]
        features = np.array([*own, *(np.full(tilt.shape[1], term) for term in self._terms)])
        products = (self._changes[:, row] * tilt / 2 for row in features)
        effects = np.array([(np.abs(x.mean(axis=0)), x.std(axis=0) / math.sqrt(len(x))) for x in products])
        # A term answers to all elements, so that for any one of them its response is mostly noise.
        errors = np.where(np.arange(len(features)) < len(own), 1, 4)[:, None]
        return _Response(features, effects[:, 0] - errors * effects[:, 1])

    def bound(self, pool: Pool, check: str, iterations: int, size: int | None = None) -> Bound:
        """`size`: if the pool grew to that many replicates."""
        visible, rows, weakest = pool.visible(size or pool.size), [], (-1.0, "")
        for elements, (free, shift, spread) in self._responses.items():
            variable = elements.variable
            shifts = shift.bound(visible)[free]
            spreads = spread.bound(visible)[free] * (not variable.discrete or math.nan)
            largest = (shifts.max(), spreads.max()) if len(free) else (math.nan, math.nan)
            rows.append((check, variable.name, variable.size, iterations, *largest))
            if len(free):
                worst = np.fmax(shifts, spreads / _SPREAD_PER_SHIFT)
                weakest = max(weakest, (worst.max(), elements.names[free[worst.argmax()]]))
        untied = (name for name, tie in self._ties.items() if tie.bound(visible)[0] > _UNTIED_SHARE)
        return Bound(coverage_table(rows), weakest[1], next(untied, None))


def _loosely_tied(trial: Trial, elements: Elements) -> bool:
    """Does this stored variable meet the data only through variables that the loop does not return?"""
    name, density = elements.variable.name, trial.quantities.density
    if elements.near:
        return not density.knows_conditional(name)
    return not trial.target.made_of[name].isdisjoint(density.missing)


def _data_ties(trial: Trial) -> dict[str, _Response]:
    """How the features of each such variable respond to another replicate's data."""
    loose = {name: e for name, e in trial.quantities.elements.items() if _loosely_tied(trial, e)}
    if trial.starts.one_data_set or not (trial.target.observed and loose):
        return {}
    sample = trial.as_stored(take(trial.starts.sample, slice(_FEWEST_PAIRS)))
    swapped = sample | {name: np.roll(sample[name], 1, axis=0) for name in trial.target.observed}
    change = flat(trial.features(swapped) - trial.features(sample))
    effects = np.abs(change.mean(axis=0)) - 3 * change.std(axis=0) / math.sqrt(len(change))
    ties, features = {}, trial.quantities.features
    for name, elements in loose.items():
        through = ["term"] if elements.near else []
        own = np.flatnonzero([f.variable == name or f.aspect in through for f in features])
        ties[name] = _Response(own[:, None], effects[own][:, None])
    return ties
