"""Do counts vary as much as their model says?"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppl_mixture.support.errors import whole_number

UNDER, OVER = 0.6, 1.7

_REMEDIES = {
    (
        "poisson",
        "overdispersed",
    ): "Standard errors are too small. Fit the quasipoisson or the negative binomial family.",
    (
        "poisson",
        "underdispersed",
    ): "Standard errors are too large. Fit the quasipoisson family, or a binomial model.",
    ("binomial", "overdispersed"): "Standard errors are too small. Fit the quasibinomial family.",
    ("binomial", "underdispersed"): "Standard errors are too large. Fit the quasibinomial family.",
}


@dataclass(frozen=True, repr=False)
class DispersionCheck:
    deviance_ratio: float
    pearson_ratio: float
    finding: str
    """With either ratio above 1.7, "overdispersed"; below 0.6, "underdispersed"; else "consistent"."""
    advice: str

    def __repr__(self) -> str:
        ratios = f"D/df = {self.deviance_ratio:.3g}, X2/df = {self.pearson_ratio:.3g}"
        return f"{ratios}: {self.finding}. {self.advice}".strip()


def check_dispersion(family: str, deviance: float, pearson: float, df: int, y: np.ndarray) -> DispersionCheck:
    ratios = deviance / df, pearson / df
    # Extra zeros cost deviance under the right model too, so for them D/df is no guide.
    judged = ratios[1:] if family == "zero_inflated_poisson" else ratios
    finding = (
        "overdispersed" if max(judged) > OVER else "underdispersed" if min(judged) < UNDER else "consistent"
    )
    advice = _REMEDIES.get((family, finding), "")
    if len(judged) == 1:
        advice = "With extra zeros, only X2/df counts."
    elif finding == "underdispersed" and ratios[1] >= UNDER and np.mean(y == 0) > 0.5:
        advice = "But most counts are 0, and then D/df is small under the right model too: go by X2/df."
    return DispersionCheck(*ratios, finding, advice)


def frequency_table(
    y: np.ndarray, weights: np.ndarray, probabilities: Callable[[int], np.ndarray], up_to: int | None
) -> pd.DataFrame:
    last = (
        int(np.clip(np.quantile(y, 0.99) + 1, 2, 30))
        if up_to is None
        else whole_number("up_to", up_to, 1, 10_000)
    )
    expected = [weights @ probabilities(count) for count in range(last)]
    return pd.DataFrame(
        {
            "observed": np.bincount(np.minimum(y, last).astype(int), weights, last + 1),
            "expected": [*expected, max(weights.sum() - sum(expected), 0.0)],
        },
        pd.RangeIndex(last + 1, name="count"),
    )
