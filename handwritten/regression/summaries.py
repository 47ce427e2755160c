"""A fit in words: the lines that R's summary has above and below its table."""

import math
from typing import Any

from handwritten.regression.fits import Fit
from handwritten.regression.linear import LinearFit

_TITLES = {"inverse_gaussian": "Inverse Gaussian", "zero_inflated_poisson": "Zero-inflated Poisson"}


def title(fit: Any) -> str:
    if isinstance(fit, LinearFit):
        return "Linear model by least squares"
    family = _TITLES.get(fit.family, fit.family.replace("_", " ").capitalize())
    return f"{family} family, {fit.link.replace('_', ' ')} link"


def facts(fit: Any) -> list[tuple[str, str]]:
    """Each as a name and its value in words."""
    if isinstance(fit, LinearFit):
        lines = [
            ("Residual standard error", f"{fit.sigma:.4g} on {fit.df_residual:,} degrees of freedom"),
            ("R-squared", f"{fit.r_squared:.4g}, adjusted {fit.adjusted_r_squared:.4g}"),
        ]
        return [*lines, ("All slopes 0", str(fit.f_test))] if fit.df_model else lines
    criteria = f"{fit.log_likelihood:.7g}, AIC {fit.aic:.7g}, BIC {fit.bic:.7g}"
    lines = [
        ("Null deviance", f"{fit.null_deviance:.6g} on {fit.df_null:,} degrees of freedom"),
        ("Residual deviance", f"{fit.deviance:.6g} on {fit.df_residual:,} degrees of freedom"),
        (
            "Log likelihood",
            "none in a quasi family, so no AIC or BIC" if fit.data.family.quasi_of else criteria,
        ),
    ]
    if fit.data.family.has_dispersion:
        lines.insert(
            0, ("Dispersion", f"{fit.dispersion:.5g} by Pearson, {fit.deviance_dispersion:.5g} by deviance")
        )
    if fit.family == "negative_binomial":
        kappa = (
            f"{fit.kappa:.5g}, standard error {fit.kappa_se:.4g}" if math.isfinite(fit.kappa) else "infinite"
        )
        lines += [("Kappa (theta in R)", kappa), ("Against the Poisson", str(fit.poisson_test()))]
    return [*lines, ("Iterations", f"{len(fit.ascent.history) - 1}, {fit.status}")]


def summary_text(fit: Fit) -> str:
    table = fit.table().iloc[:, :4].to_string(float_format="{:.6g}".format, na_rep="NA")
    warnings = [f"WARNING: {problem}" for problem in fit.problems]
    lines = [f"{name}: {value}" for name, value in facts(fit)]
    return "\n".join([f"{title(fit)}: {fit.formula}", *warnings, "", table, "", *lines, *fit.notes])
