"""A Bayesian regression: its data, family, link and prior. Samplers on both sides start from this."""

import math
from dataclasses import asdict
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
import xarray as xr

from ppl_mixture.spec.regression.dataset import Dataset, make_dataset
from ppl_mixture.spec.regression.design import by_coefficient
from ppl_mixture.spec.regression.families import LINKS, family_and_link
from ppl_mixture.spec.regression.rough_fit import rough_fit, rough_zero_part
from ppl_mixture.support.errors import InputError, listed, number_between
from ppl_mixture.support.run_size import RunSize
from ppl_mixture.support.trees import to_tree

# Past these sizes a comparison would take hours.
MAX_SAMPLED_COEFFICIENTS = 200
MAX_SAMPLED_CELLS = 20_000_000

_PRIOR_REACHES = 5.0  # The default prior sd of a coefficient, in units of `RoughFit.reach`.
DISPERSAL = 1.5  # Of the starts, in posterior sd: wide enough for R-hat to mean something.
_EXTRAS = {"gaussian": "sigma2", "gamma": "phi", "inverse_gaussian": "phi", "negative_binomial": "kappa"}


class RegressionPrior(NamedTuple):
    """beta_j | phi ~ N(mean_j, phi / precision_j), phi ~ IG(dof / 2, scale / 2), and kappa is log-normal.

    phi is sigma2 in the gaussian family, and 1 in a family without a dispersion.
    """

    mean: np.ndarray
    precision: np.ndarray
    dof: float
    scale: float
    log_kappa_mean: float
    log_kappa_sd: float


class Whitening(NamedTuple):
    """beta = centre + root @ z, where z is roughly standard normal under the posterior."""

    centre: np.ndarray
    root: np.ndarray


class Regression:
    """A linear model or GLM with a prior, for the samplers on both sides.

    What is left out of the prior is weak, and scaled to the data. `describe()` shows it.

    Parameters
    ----------
    formula, data, family, link
        As for `handwritten.glm`. A quasi family has no likelihood, and is refused.
    prior_mean, prior_precision
        beta_j | phi ~ N(mean, phi / precision): a number, one for each coefficient, or a dict of some.
    variance_dof, variance_scale
        phi ~ IG(dof / 2, scale / 2), where the family has a dispersion.
    kappa_median, log_kappa_sd
        Of the negative binomial's log-normal kappa.
    **options
        `weights`, `trials`, `offset` and `intercept`, as for `handwritten.glm`.

    Examples
    --------
    >>> from ppl_mixture import Regression
    >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 5, 4, 8, 9]}
    >>> Regression("y ~ x", data, prior_mean=0, prior_precision=0.5).describe()[2]
    'beta[x] ~ Normal(mean 0, variance sigma2 / 0.5)'
    """

    def __init__(
        self,
        formula: Any,
        data: Any = None,
        family: str = "gaussian",
        link: str | None = None,
        *,
        prior_mean: Any = None,
        prior_precision: Any = None,
        variance_dof: float | None = None,
        variance_scale: float | None = None,
        kappa_median: float | None = None,
        log_kappa_sd: float | None = None,
        **options: Any,
    ) -> None:
        ready = isinstance(formula, Dataset)
        kind, self.link = family_and_link(formula.family.name if ready else family, link)
        instead = "negative_binomial" if kind.quasi_of == "poisson" else kind.quasi_of
        kind.require_likelihood("A posterior", f"Fit it without sampling, or sample the {instead} family.")
        self.data: Dataset = formula if ready else make_dataset(formula, data, kind, **options)
        self.family, self.extra = kind.name, _EXTRAS.get(kind.name)
        """`extra` names the one parameter besides beta, if the family has one."""
        _check_size(self.data)
        if not kind.has_dispersion and (variance_dof, variance_scale) != (None, None):
            raise InputError(f"The {kind.name} family has no dispersion for variance_dof or variance_scale.")
        if self.extra != "kappa" and (kappa_median, log_kappa_sd) != (None, None):
            raise InputError("kappa_median and log_kappa_sd go with family='negative_binomial'.")

        design, zero = self.data.design, self.data.zero_design
        self._rough = [rough_fit(self.data, self.link), *([rough_zero_part(self.data, zero)] if zero else [])]
        kept = self._rough[0].kept
        self.columns = design.columns[kept]
        """X transposed, without its aliased columns."""
        self.zero_columns = zero.columns[self._rough[1].kept] if zero else np.empty((0, len(self.data.y)))
        places = [*kept, *(len(design.columns) + self._rough[1].kept if zero else ())]
        self.names: pd.Index = self.data.names[places]

        phi = self._rough[0].dispersion
        sd = _PRIOR_REACHES * np.concatenate([part.reach for part in self._rough])
        precision = self._by_coefficient("prior_precision", prior_precision, phi / sd**2)
        if not (precision > 0).all():
            raise InputError(f"prior_precision must be above 0, not {prior_precision!r}.")
        dof = _positive("variance_dof", variance_dof, 2.0)
        self.prior = RegressionPrior(
            self._by_coefficient("prior_mean", prior_mean, np.concatenate([p.level for p in self._rough])),
            precision,
            dof,
            _positive("variance_scale", variance_scale, dof * phi),
            math.log(_positive("kappa_median", kappa_median, 2.0)),
            _positive("log_kappa_sd", log_kappa_sd, 2.0),
        )

    @property
    def is_linear(self) -> bool:
        return (self.family, self.link) == ("gaussian", "identity")

    @property
    def notes(self) -> tuple[str, ...]:
        aliased = self.data.names.difference(self.names, sort=False)
        return (f"Aliased, and so not sampled: {listed(aliased)}.",) if len(aliased) else ()

    def describe(self) -> list[str]:
        prior, extra = self.prior, self.extra
        phi = extra if self.data.family.has_dispersion else "1"
        lines = [f"{self.data.formula}, {self.family} family, {self.link} link"]
        for name, mean, precision in zip(self.names, prior.mean, prior.precision, strict=True):
            lines.append(f"beta[{name}] ~ Normal(mean {mean:.6g}, variance {phi} / {precision:.4g})")
        if extra == "kappa":
            lines.append(f"ln kappa ~ Normal(mean {prior.log_kappa_mean:.4g}, sd {prior.log_kappa_sd:.4g})")
        elif extra:
            lines.append(f"{extra} ~ InverseGamma({prior.dof / 2:.4g}, {prior.scale / 2:.4g})")
        return lines

    def __repr__(self) -> str:
        return "\n".join([*self.describe(), *self.notes])

    @cached_property
    def whitening(self) -> Whitening:
        """Samplers move in z, so that units and collinearity cost them nothing. It changes no density."""
        prior, k = self.prior, len(self.names)
        information_root = scipy.linalg.block_diag(*(part.information_root for part in self._rough))
        rough = np.concatenate([part.coefficients for part in self._rough])
        q, r = np.linalg.qr(np.vstack([information_root, np.diag(np.sqrt(prior.precision))]))
        inverse = scipy.linalg.solve_triangular(r, np.eye(k))
        centre = rough + inverse @ (q[k:].T @ (np.sqrt(prior.precision) * (prior.mean - rough)))
        level = np.concatenate([part.level for part in self._rough])
        for share in (1.0, 0.9, 0.7, 0.4, 0.0):
            if self._gives_valid_means(start := level + share * (centre - level)):
                return Whitening(start, inverse * math.sqrt(self._rough[0].dispersion))
        raise InputError(
            f"No start was found that keeps every mean within the range of the {self.family} family under "
            f"the {self.link} link. Add an intercept, or choose another link."
        )

    def starts(self, chains: int, rng: np.random.Generator) -> np.ndarray:
        """Dispersed points, a row for each chain: z, and then the logarithm of the extra parameter."""
        centre, root = self.whitening
        points = DISPERSAL * rng.standard_normal((chains, len(centre)))
        for z in points:
            while not self._gives_valid_means(centre + root @ z):
                z /= 2
        if not self.extra:
            return points
        typical = self.prior.log_kappa_mean if self.extra == "kappa" else math.log(self._rough[0].dispersion)
        return np.column_stack([points, typical + rng.uniform(-0.5, 0.5, chains)])

    def to_tree(self, beta: Any, extra: Any, size: RunSize, stats: Any = None, **record: Any) -> xr.DataTree:
        """A run of this model. `record` says who sampled it and how; `size` joins its settings."""
        record["settings"] = asdict(size) | {"thin": 1} | record.get("settings", {})
        return to_tree(
            {"beta": beta, self.extra: extra} if self.extra else {"beta": beta},
            stats=stats,
            observed={"y": self.observed},
            dims={"beta": ["coefficient"]},
            coords={"coefficient": list(self.names)},
            record=record | {"model": "\n".join(self.describe())},
        )

    @property
    def observed(self) -> np.ndarray:
        """The response; for the binomial family, the number of successes."""
        return self.data.y if self.data.trials is None else np.rint(self.data.y * self.data.trials)

    def _gives_valid_means(self, beta: np.ndarray) -> bool:
        low, high = sorted(self.data.family.edges(LINKS[self.link]).values())
        eta = beta[: len(self.columns)] @ self.columns + self.data.design.offset
        # Under the inverse link a gaussian mean can have either sign: both of its edges are at 0.
        return bool(low == high or (low < eta.min() and eta.max() < high))

    def _by_coefficient(self, name: str, given: Any, default: np.ndarray) -> np.ndarray:
        if given is None:
            return default
        values = [given] * len(default) if isinstance(given, Real) else given
        return by_coefficient(name, values, self.names, default)


def require_regression(model: object) -> None:
    if not isinstance(model, Regression):
        raise InputError(f"The model must be a Regression(formula, data), not a {type(model).__name__}.")


def require_linear(model: Regression, what: str) -> None:
    require_regression(model)
    if not model.is_linear:
        raise InputError(f"{what} is for the gaussian family and identity link. Use regression_metropolis.")


def _positive(name: str, given: float | None, default: float) -> float:
    return default if given is None else number_between(name, given, 0)


def _check_size(data: Dataset) -> None:
    n, k = len(data.y), len(data.names)
    if k > MAX_SAMPLED_COEFFICIENTS or n * k > MAX_SAMPLED_CELLS:
        raise InputError(
            f"Sampling takes up to {MAX_SAMPLED_COEFFICIENTS} coefficients and {MAX_SAMPLED_CELLS:,} cells, "
            f"not {n:,} rows by {k:,}. Sample a part of the rows, or a smaller model."
        )
