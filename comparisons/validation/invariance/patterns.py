"""From the quantities that moved to words: what the draws do wrong, and what usually causes that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from comparisons.validation.invariance.betting import Pool
from comparisons.validation.model.quantities import Aspect, Feature
from comparisons.validation.results import EVIDENCE_COLUMNS
from comparisons.validation.values import quoted

_WRONG_CENTRE = (
    "a wrong count, such as n for n / 2; a rate passed where NumPy wants a scale; a missing Jacobian or "
    "Hastings factor; a proposal redrawn until it is in bounds; a dropped prior term"
)
_TOO_WIDE = (
    "a variance, a precision and a standard deviation mixed up; data left out; a wrong or stale value in "
    "the conditional's mean; an acceptance ratio that is upside down or too generous; only "
    "accepted draws kept"
)
_TOO_NARROW = (
    "a variance passed as a standard deviation; a mode or mean taken in place of a draw; data counted twice; "
    "counts that pile up across iterations; an acceptance ratio that is too strict"
)
_PRIOR = "a prior term that is dropped, counted twice, or has other settings than the model's"
_UNEVEN = "a variance and a standard deviation mixed up; a constant where a variable belongs"
_JOINT = (
    "a stale value or cached density from before another update; a collapsed draw that is not followed at "
    "once by what it integrated out; one random number used twice; components sorted in only one variable"
)
_WRONG_VALUE = (
    "1-based labels, or an index that is off by one; a range that misses its last value; a factor left out "
    "of the probabilities, such as a weight or a normalising constant; a missing Hastings factor"
)
_WRONG_CHOICE = (
    "argmax in place of a draw; a factor left out of the probabilities; a variance and a standard deviation "
    "mixed up; an index that is off by one"
)

# For each aspect: how readily it explains a failure, then the words and causes for a rise and for a fall.
_PATTERNS: dict[Aspect, tuple[float, tuple[str, str], tuple[str, str]]] = {
    "location": (1.15, ("too high", _WRONG_CENTRE), ("too low", _WRONG_CENTRE)),
    "spread": (1.0, ("too spread out", _TOO_WIDE), ("too narrow", _TOO_NARROW)),
    "pull": (0.9, ("held too little by the prior", _PRIOR), ("held too much by the prior", _PRIOR)),
    "place": (0.95, ("too high", _WRONG_CENTRE), ("too low", _WRONG_CENTRE)),
    "width": (0.9, ("too spread out", _TOO_WIDE), ("too narrow", _TOO_NARROW)),
    "value": (0.85, ("too high", _WRONG_CENTRE), ("too low", _WRONG_CENTRE)),
    "size": (0.7, ("too spread out", f"{_PRIOR}; {_TOO_WIDE}"), ("too narrow", f"{_PRIOR}; {_TOO_NARROW}")),
    "uneven spread": (
        0.7,
        ("too spread out at high values, for their spread at low ones", _UNEVEN),
        ("too spread out at low values, for their spread at high ones", _UNEVEN),
    ),
    "own": (0.8, ("too high", _JOINT), ("too low", _JOINT)),
    "own spread": (0.75, ("too spread out", _JOINT), ("too narrow", _JOINT)),
    "term": (0.6, ("too high", _TOO_NARROW), ("too low", _TOO_WIDE)),
    "term spread": (0.5, ("too spread out", _TOO_WIDE), ("too narrow", _TOO_NARROW)),
    "dependence": (0.6, ("wrongly related", _JOINT), ("wrongly related", _JOINT)),
}
COMBINATION_CAUSES = f"Usual causes: {_JOINT}."


# The score that a histogram shows for each aspect, unless it is the location.
_PLAIN: dict[Aspect, Aspect] = {"value": "value", "size": "value", "place": "place", "width": "place"}
_PLAIN |= {"term": "term", "term spread": "term", "own": "own", "own spread": "own"}
# A variable that the sampler left alone is this much less likely to be at fault than one that it changed.
_UNCHANGED = 0.3
# What a result keeps for its reader: tests, histograms, and replicates in each.
MOST_TESTS, _MOST_HISTOGRAMS, _MOST_PAIRS = 12, 4, 5_000


@dataclass(frozen=True)
class Pattern:
    """A feature that rose, or fell."""

    feature: Feature
    z: float
    variable: str | None = None
    """The unknown that it points to."""
    discrete: bool = False

    @property
    def how(self) -> str:
        _, rise, fall = _PATTERNS[self.feature.aspect]
        return (rise if self.z > 0 else fall)[0]

    @property
    def causes(self) -> str:
        _, rise, fall = _PATTERNS[aspect := self.feature.aspect]
        causes = (rise if self.z > 0 else fall)[1]
        if self.discrete and aspect != "dependence":
            causes = _WRONG_VALUE if aspect in ("location", "value", "pull") else _WRONG_CHOICE
        return f"Usual causes: {causes}."

    def words(self, block: str | None = None) -> str:
        """As in "draws of `mu[0]` are too high". A `block` that was just named is not named again."""
        feature = self.feature
        if feature.of_a_term and feature.variable:
            return f"the log density of `{feature.variable}` is {self.how}"
        if feature.of_a_term:
            return f"the draws' {feature.quantity} is {self.how}"
        of = "" if feature.quantity == block else f" of {quoted(feature.pair or [feature.quantity])}"
        return f"draws{of} are {self.how}"


def clearest(pool: Pool) -> Pattern:
    """Of the quantities that moved most, the one that is easiest to act on."""
    features, variables, z = pool.trial.quantities.features, pool.trial.target.variables, pool.z
    shares = {name for name, variable in variables.items() if variable.kind == "simplex"}
    merit = [
        _PATTERNS[feature.aspect][0]
        * (1.0 if feature.variable in (*pool.changed, None) else _UNCHANGED)
        # Shares that sum to 1 cannot all be too high.
        * (feature.quantity not in shares or feature.aspect not in ("location", "value"))
        for feature in features
    ]
    index = int(np.argmax(np.abs(z) * merit))
    feature, variable = features[index], variables.get(features[index].variable or "")
    name = feature.variable if variable or not feature.of_a_term else None
    return Pattern(feature, float(z[index]), name, bool(variable and variable.discrete))


def evidence(features: Sequence[Feature], z: np.ndarray, sizes: np.ndarray, most: int) -> pd.DataFrame:
    table: dict[tuple[str, str], tuple[object, ...]] = {}
    for index in np.argsort(-np.abs(z), kind="stable"):
        feature, how = features[index], Pattern(features[index], z[index]).how
        row = feature.quantity, feature.variable, how, sizes[index], z[index]
        table.setdefault((feature.quantity, how), row)
        if len(table) == most:
            break
    return pd.DataFrame(list(table.values()), columns=EVIDENCE_COLUMNS)


def evidence_in(pool: Pool) -> dict[str, Any]:
    """A result's `evidence` and `scores`."""
    features, column, shown = pool.trial.quantities.features, pool.trial.quantities.column, {}
    for index in np.argsort(-np.abs(pool.z), kind="stable"):
        feature = features[index]
        if not feature.pair and feature.quantity not in shown:
            plain = column[_PLAIN.get(feature.aspect, "location"), feature.quantity]
            both = np.column_stack([side.ravel() for side in pool.values(plain)])
            shown[feature.quantity] = both[both.any(axis=1)][:_MOST_PAIRS]  # Zeros: not this element's turn.
        if len(shown) == _MOST_HISTOGRAMS:
            break
    scores = {name: both for name, both in shown.items() if len(both)}
    return {"evidence": evidence(features, pool.z, pool.sizes, MOST_TESTS), "scores": scores}
