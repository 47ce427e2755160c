"""The formulas in the examples of R's help pages, fitted here and by R to the same write.csv file.

Needs Rscript with MASS, car and pscl. Exits with 1 if any fit differs from R's or ends in a traceback.
"""

import subprocess
import tempfile
import warnings
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.timing import print_table
from comparisons import read_table
from handwritten import glm, lm
from ppl_mixture import InputError

TOLERANCE = 1e-5
"""Relative. Both sides iterate, and R's zeroinfl stops about this near to the maximum."""

ZERO_INFLATED_SE = 1e-3
"""R's zeroinfl takes its standard errors from finite differences, with this step."""

CORE = ("datasets", "MASS", "carData", "car", "pscl")
ON_PURPOSE = ("pscl would read", "holds dates")
"""The notes by which a fit says that it is not the one that R makes of the file."""

OUTCOMES = ("equal", "refused", "different, and says so", "silently different")
FAMILIES = {"Gamma": "gamma", "inverse.gaussian": "inverse_gaussian"}


def differences(fit, reference: dict[str, np.ndarray]) -> list[str]:
    """What is not as R has it. Coefficients are compared by position, so the coding must be R's too."""
    estimable = ~np.isnan(fit.coef.to_numpy())
    inflated = fit.data.zero_design is not None
    ours = {
        "coef": fit.coef.to_numpy(),
        "se": fit.se.to_numpy()[estimable],
        "fitted": np.asarray(fit.fitted),
        "deviance": np.array([-2 * fit.log_likelihood if inflated else fit.deviance]),
    }
    wrong = []
    for what, theirs in reference.items():
        tolerance = ZERO_INFLATED_SE if inflated and what == "se" else TOLERANCE
        floor = tolerance * max(np.nanmedian(np.abs(np.append(theirs, 1e-3))), 1e-3)
        same = ours[what].shape == theirs.shape and np.allclose(ours[what], theirs, tolerance, floor, True)
        wrong += [] if same else [what]
    return wrong


def outcome(case, folder: Path) -> tuple[str, str]:
    """One of the OUTCOMES, and the detail."""
    table = read_table(folder / f"{case.id}.csv")
    try:
        with warnings.catch_warnings(action="ignore"):
            if (case.family, case.link) == ("gaussian", "identity"):
                fit = lm(case.formula, table)
            else:
                fit = glm(case.formula, table, FAMILIES.get(case.family, case.family), case.link)
    except InputError as error:
        return "refused", str(error)
    saved = {what: folder / f"{case.id}.{what}" for what in ("coef", "se", "fitted", "deviance")}
    wrong = differences(fit, {what: np.genfromtxt(path, ndmin=1) for what, path in saved.items()})
    if not wrong:
        return "equal", ""
    if said := [*fit.problems, *(note for note in fit.notes if any(mark in note for mark in ON_PURPOSE))]:
        return "different, and says so", f"{', '.join(wrong)}: {said[0]}"
    return "silently different", ", ".join(wrong)


@click.command(help=__doc__)
def main():
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(
            ["Rscript", Path(__file__).with_suffix(".R"), scratch], check=True, capture_output=True
        )
        cases = pd.read_csv(Path(scratch) / "cases.csv")
        cases[["outcome", "detail"]] = [outcome(case, Path(scratch)) for case in cases.itertuples()]
    others = cases[cases["outcome"] != "equal"].sort_values("outcome")
    print_table(
        ["Page", "Formula", "Outcome", "Detail"], others[["page", "formula", "outcome", "detail"]].values
    )
    core = cases["page"].str.partition("/")[0].isin(CORE)
    groups = {", ".join(CORE): core, "of these, calls of the five fitters": core & cases["fitter"]}
    groups |= {"stats, splines": ~core}
    print_table(
        ["Pages", "Distinct formulas", "Fits", *OUTCOMES],
        (
            [
                name,
                *map(
                    str,
                    [part["formula"].nunique(), len(part), *((part["outcome"] == o).sum() for o in OUTCOMES)],
                ),
            ]
            for name, part in ((name, cases[chosen]) for name, chosen in groups.items())
        ),
    )
    raise SystemExit(int((cases["outcome"] == "silently different").any()))


if __name__ == "__main__":
    main()
