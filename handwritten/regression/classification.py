"""Predicted probabilities as a classifier: the confusion table, and the ROC curve."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from handwritten.regression.hypotheses import ratio
from ppl_mixture.spec.regression.families import FAMILIES, read_response
from ppl_mixture.spec.regression.variables import as_numbers, as_variable, refuse_rows
from ppl_mixture.support.errors import InputError

TIE_DIGITS = 12  # Probabilities are rounded, so that one of exactly 1/2, or two that are equal, tie.
_WHOLE = 1e-6  # Weights times shares are whole numbers but for rounding.


@dataclass(frozen=True, eq=False, repr=False)
class Confusion:
    threshold: float
    table: pd.DataFrame
    """Rows are the truth and columns the prediction, each with 0 first: [[TN, FP], [FN, TP]]."""
    sensitivity: float
    specificity: float
    accuracy: float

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
        cells = np.array([[w[~says_one].sum(), w[says_one].sum()] for w in (self.zeros, self.ones)])
        if np.allclose(cells, np.rint(cells), rtol=0, atol=_WHOLE):
            cells = np.rint(cells).astype(int)
        axes = (pd.Index(self.labels or (0, 1), name=name) for name in ("true", "predicted"))
        specificity, sensitivity = ratio(np.diag(cells), cells.sum(axis=1)).tolist()
        accuracy = float(np.trace(cells) / cells.sum())
        return Confusion(float(threshold), pd.DataFrame(cells, *axes), sensitivity, specificity, accuracy)

    def roc(self) -> Roc:
        if not (self.ones.any() and self.zeros.any()):
            raise InputError("An ROC curve needs both outcomes, but only one occurs.")
        lowered, group = np.unique(-self.scores, return_inverse=True)
        above = [np.append(0, np.bincount(group, truth).cumsum()) for truth in (self.ones, self.zeros)]
        hits, false_alarms = (weight / weight[-1] for weight in above)
        curve = pd.DataFrame({"threshold": np.append(np.inf, -lowered), "sensitivity": hits})
        return Roc(curve.assign(specificity=1 - false_alarms), float(np.trapezoid(hits, false_alarms)))


def confusion(truth: Any, scores: Any, threshold: float = 0.5) -> Confusion:
    """Count the right and wrong predictions of a classifier.

    Parameters
    ----------
    truth
        For each row, 0/1, a boolean, or one of two labels, of which the later is 1.
    scores
        For each row, a probability or any number that is higher for a 1.
    threshold
        Predict 1 where the score is at least this.

    Returns
    -------
    Confusion
        The `table`, with `sensitivity`, `specificity` and `accuracy`.

    Examples
    --------
    >>> from handwritten import confusion
    >>> confusion([0, 0, 1, 1], [0.1, 0.6, 0.7, 0.9]).specificity
    0.5
    """
    return _outcomes(truth, scores).confusion(threshold)


def roc(truth: Any, scores: Any) -> Roc:
    """Find a classifier's sensitivity and specificity at every threshold.

    Parameters
    ----------
    truth
        For each row, 0/1, a boolean, or one of two labels, of which the later is 1.
    scores
        For each row, a probability or any number that is higher for a 1.

    Returns
    -------
    Roc
        The `curve`, and the `area` under it.

    Examples
    --------
    >>> from handwritten import roc
    >>> roc([0, 1, 0, 1], [0.1, 0.6, 0.7, 0.9]).area
    0.75
    """
    return _outcomes(truth, scores).roc()


def _outcomes(truth: Any, scores: Any) -> Outcomes:
    if np.ndim(truth) != 1 or not len(truth):
        raise InputError(f"truth must be one value for each row, not of shape {np.shape(truth)}.")
    both_labelled = isinstance(truth, pd.Series) and isinstance(scores, pd.Series)
    if both_labelled and not truth.index.equals(scores.index):
        raise InputError("truth and scores have different indexes. Align them first.")
    rows = (truth := pd.Series(truth)).index
    refuse_rows(truth.isna().to_numpy(), truth.array, "The truth", rows, "Drop the rows where it is missing.")
    response = read_response(as_variable(truth, "truth"), "truth", FAMILIES["binomial"], rows)
    return Outcomes(as_numbers(scores, "The score", rows), response.y, 1 - response.y, response.labels)
