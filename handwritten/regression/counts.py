"""Models of counts: each count's probability, and whether the counts vary as much as the model says."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.support.errors import whole_number

UNDER, OVER = 0.6, 1.7  # Beyond these ratios, standard errors are off by over a fifth.

_COVERED, _MOST_LINES = 0.99, 30  # By default a table of frequencies covers this share of rows, on a screen.
_REMEDIES = {
    "poisson overdispersed": "too small. Fit the quasipoisson or the negative binomial family.",
    "poisson underdispersed": "too large. Fit the quasipoisson family, or a binomial model.",
    "binomial overdispersed": "too small. Fit the quasibinomial family.",
    "binomial underdispersed": "too large. Fit the quasibinomial family.",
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


def check_dispersion(data: Dataset, deviance: float, pearson: float, df: int) -> DispersionCheck:
    ratios = deviance / df, pearson / df
    # Extra zeros cost deviance under the right model too, so for them D/df is no guide.
    low, high = (ratios[1], ratios[1]) if data.zero_design else sorted(ratios)
    finding = "overdispersed" if high > OVER else "underdispersed" if low < UNDER else "consistent"
    remedy = _REMEDIES.get(f"{data.family.name} {finding}")
    advice = f"Standard errors are {remedy}" if remedy else ""
    if data.zero_design:
        advice = "With extra zeros, only X2/df counts."
    elif finding == "underdispersed" and ratios[1] >= UNDER and np.median(data.y) == 0:
        advice = "But most counts are 0, and then D/df is small under the right model too: go by X2/df."
    return DispersionCheck(*ratios, finding, advice)


def probabilities(count: int, mu: np.ndarray, kappa: float = math.inf) -> np.ndarray:
    """Of this count at each mean: the negative binomial's, or, at an infinite kappa, the Poisson's."""
    if math.isinf(kappa):
        return np.exp(special.xlogy(count, mu) - mu - math.lgamma(count + 1))
    ways = -math.log(kappa + count) - special.betaln(kappa, count + 1)
    return np.exp(ways + special.xlogy(count, mu / (mu + kappa)) - kappa * np.log1p(mu / kappa))


def frequency_table(data: Dataset, chances: Callable[[int], np.ndarray], up_to: int | None) -> pd.DataFrame:
    """`chances(count)` is each row's probability of that count."""
    if up_to is None:
        up_to = int(np.clip(np.quantile(data.y, _COVERED) + 1, 2, _MOST_LINES))
    last = whole_number("up_to", up_to, 1, 10_000)
    observed = np.bincount(np.minimum(data.y, last).astype(int), data.weights, last + 1)
    expected = [data.weights @ chances(count) for count in range(last)]
    expected.append(max(data.weights.sum() - sum(expected), 0.0))
    return pd.DataFrame({"observed": observed, "expected": expected}).rename_axis("count")
