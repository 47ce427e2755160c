"""Predicted probabilities as a classifier: the confusion table, and the ROC curve."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from handwritten.regression.hypotheses import ratio
from ppl_mixture.spec.regression.encoding import as_numbers
from ppl_mixture.spec.regression.families import FAMILIES, read_response
from ppl_mixture.spec.regression.variables import as_variable, refuse_rows
from ppl_mixture.support.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Confusion:
    threshold: float
    table: pd.DataFrame
    """Rows are the truth and columns the prediction, each with 0 first: [[TN, FP], [FN, TP]]."""

    @property
    def sensitivity(self) -> float:
        return float(ratio(self.table.iloc[1, 1], self.table.iloc[1].sum()))

    @property
    def specificity(self) -> float:
        return float(ratio(self.table.iloc[0, 0], self.table.iloc[0].sum()))

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.table) / self.table.to_numpy().sum())

    def __repr__(self) -> str:
        rates = f"sensitivity {self.sensitivity:.4g}, specificity {self.specificity:.4g}"
        return f"{self.table.to_string()}\nAt threshold {self.threshold:g}: {rates}"


@dataclass(frozen=True, eq=False, repr=False)
class Roc:
    curve: pd.DataFrame
    """threshold, sensitivity and specificity, from an infinite threshold down through each distinct score."""
    area: float
    """P(a true 1 scores above a true 0) + P(they tie) / 2."""

    def __repr__(self) -> str:
        return f"ROC curve of {len(self.curve):,} points, area {self.area:.4f}"


@dataclass(frozen=True, eq=False)
class Outcomes:
    """At each score, the weight of true ones and of true zeros."""

    scores: np.ndarray
    ones: np.ndarray
    zeros: np.ndarray
    labels: tuple[str, str] | None

    def confusion(self, threshold: float) -> Confusion:
        if isinstance(threshold, bool) or not isinstance(threshold, Real) or np.isnan(float(threshold)):
            raise InputError(f"threshold must be a number, not {threshold!r}.")
        says_one = self.scores >= threshold
        cells = np.array(
            [[truth[~says_one].sum(), truth[says_one].sum()] for truth in (self.zeros, self.ones)]
        )
        whole = np.allclose(cells, np.rint(cells), rtol=0, atol=1e-6)
        labels = list(self.labels or (0, 1))
        axes = pd.Index(labels, name="true"), pd.Index(labels, name="predicted")
        return Confusion(
            float(threshold), pd.DataFrame(np.rint(cells).astype(int) if whole else cells, *axes)
        )

    def roc(self) -> Roc:
        if not (self.ones.any() and self.zeros.any()):
            raise InputError("An ROC curve needs both outcomes, but only one occurs.")
        lowered, group = np.unique(-self.scores, return_inverse=True)
        hits, false_alarms = (
            np.append(0, np.bincount(group, truth).cumsum()) for truth in (self.ones, self.zeros)
        )
        hits, false_alarms = hits / hits[-1], false_alarms / false_alarms[-1]
        curve = {
            "threshold": np.append(np.inf, -lowered),
            "sensitivity": hits,
            "specificity": 1 - false_alarms,
        }
        return Roc(pd.DataFrame(curve), float(np.trapezoid(hits, false_alarms)))


def confusion(truth: Any, scores: Any, threshold: float = 0.5) -> Confusion:
    """Predict 1 where score >= threshold. `truth` is 0/1, boolean or two labels, of which the later is 1."""
    return _outcomes(truth, scores).confusion(threshold)


def roc(truth: Any, scores: Any) -> Roc:
    """Sensitivity and specificity at every threshold, and the area under their curve."""
    return _outcomes(truth, scores).roc()


def _outcomes(truth: Any, scores: Any) -> Outcomes:
    if np.ndim(truth) != 1 or not len(truth):
        raise InputError(f"truth must be one value for each row, not of shape {np.shape(truth)}.")
    if (
        isinstance(truth, pd.Series)
        and isinstance(scores, pd.Series)
        and not truth.index.equals(scores.index)
    ):
        raise InputError("truth and scores have different indexes. Align them first.")
    rows = (truth := pd.Series(truth)).index
    refuse_rows(truth.isna().to_numpy(), truth.array, "The truth", rows, "Drop the rows where it is missing.")
    response = read_response(as_variable(truth, "truth"), "truth", FAMILIES["binomial"], rows, None, None)
    return Outcomes(as_numbers(scores, "The score", rows), response.y, 1 - response.y, response.labels)
