"""NIST's certified least-squares problems, on raw powers of x."""

import math
import re

import numpy as np
import pandas as pd
import pytest

from handwritten import lm

# The degree in x, and the most correct digits that R or statsmodels reaches in the worst coefficient.
SETS = {
    "Norris": (1, 12.8),
    "Pontius": (2, 12.7),
    "NoInt1": (1, 14.7),
    "NoInt2": (1, 15),
    "Filip": (10, 7.9),
    "Longley": (None, 13.0),
    "Wampler1": (5, 9.8),
    "Wampler2": (5, 13.6),
    "Wampler3": (5, 9.4),
    "Wampler4": (5, 7.7),
    "Wampler5": (5, 5.7),
}


def digits(ours, certified):
    return -math.log10(max(np.max(np.abs(np.asarray(ours) / certified - 1)), 1e-15))


@pytest.mark.parametrize("interface", ["formula", "arrays"])
@pytest.mark.parametrize("name", SETS)
def test_within_one_digit_of_the_best_peer(shared_data, name, interface, record_property):
    path, (degree, best), intercept = shared_data / "nist" / f"{name}.dat", SETS[name], "NoInt" not in name
    text, values = path.read_text(), np.loadtxt(path, skiprows=60)
    coef, se = np.array(re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)", text, re.MULTILINE), float).T
    r_squared = float(re.search(r"R-Squared\s+(\S+)", text)[1])
    y, x = values[:, 0], values[:, 1:]
    if interface == "arrays":
        fit = lm(x ** np.arange(1, degree + 1) if degree else x, y, intercept=intercept)
    else:
        frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
        terms = " + ".join(f"I(x0**{power})" for power in range(1, degree + 1)) if degree else "."
        fit = lm(f"y ~ {int(intercept)} + {terms}", frame)

    record_property("digits", round(digits(fit.coef, coef), 1))
    assert not fit.aliased
    assert digits(fit.coef, coef) >= best - 1
    assert fit.r_squared == pytest.approx(r_squared, rel=1e-8)
    if se.any():
        assert digits(fit.se, se) >= 7
    else:
        assert "exact" in fit.problems[0]
