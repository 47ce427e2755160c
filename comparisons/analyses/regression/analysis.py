"""A fit with all that was asked about it. The terminal, JSON and the report are views of this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from comparisons.analyses.regression.cross_check import RegressionComparison
from comparisons.result import Result
from handwritten.regression.folds import CrossValidation
from handwritten.regression.hypotheses import HypothesisTest
from handwritten.regression.selection import Selection, Subsets
from handwritten.regression.tables import ContingencyTable


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Result):
    fit: Any
    """From `lm`, `glm`, `ridge` or `lasso`."""
    level: float = 0.95
    threshold: float = 0.5
    seed: int = 0
    """For the folds of the report's own ridge and lasso paths."""
    data_notes: tuple[str, ...] = ()
    tests: Mapping[str, HypothesisTest] = field(default_factory=dict)
    nested: pd.DataFrame | None = None
    """The analysis of variance or deviance against another model."""
    selection: Selection | Subsets | None = None
    cross_validation: CrossValidation | None = None
    contingency: ContingencyTable | None = None
    predictions: pd.DataFrame | None = None
    cross_check: RegressionComparison | None = None

    @cached_property
    def notes(self) -> tuple[str, ...]:
        notes = [*self.data_notes, *getattr(self.fit, "notes", self.fit.data.notes)]
        if self.contingency:
            notes += self.contingency.notes
        if self.selection:
            notes.append("The terms were chosen on these data, so p-values and intervals are too optimistic.")
        return tuple(notes)
