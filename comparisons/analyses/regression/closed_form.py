"""The exact posterior of the linear model. It shares no code with the samplers that it judges."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.linalg
import xarray as xr
from scipy import special

from ppl_mixture.spec.regression.model import Regression, require_linear
from ppl_mixture.support.errors import number_between
from ppl_mixture.support.run_size import CHAINS, DRAWS, RunSize
from ppl_mixture.support.seeds import resolve_seed


@dataclass(frozen=True, eq=False, repr=False)
class LinearPosterior:
    """sigma2 ~ IG(dof / 2, scale / 2), and beta | sigma2 ~ N(mean, sigma2 root root').

    So each coefficient on its own is Student's t on `dof` degrees of freedom.
    """

    model: Regression
    mean: np.ndarray
    root: np.ndarray
    dof: float
    scale: float

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """The mean, sd and equal-tailed interval of each coefficient, and of sigma2."""
        tail, dof = (1 - number_between("level", level, 0, 1)) / 2, self.dof
        spread = np.linalg.norm(self.root, axis=1) * math.sqrt(self.scale / dof)
        reach = -special.stdtrit(dof, tail) * spread
        sd = spread * (math.sqrt(dof / (dof - 2)) if dof > 2 else math.inf)
        rows = np.column_stack([self.mean, sd, self.mean - reach, self.mean + reach])
        mean = self.scale / (dof - 2) if dof > 2 else math.inf
        ends = self.scale / special.chdtri(dof, [tail, 1 - tail])
        sigma2 = mean, mean * math.sqrt(2 / (dof - 4)) if dof > 4 else math.inf, *ends
        return pd.DataFrame([*rows, sigma2], [*self.model.names, "sigma2"], ["mean", "sd", "low", "high"])

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood, ln p(y)."""
        prior, weights = self.model.prior, self.model.data.weights
        volumes = np.log(prior.precision).sum() / 2 + np.log(np.abs(np.diag(self.root))).sum()
        scales = prior.dof * math.log(prior.scale) - self.dof * math.log(self.scale)
        rows = np.log(weights / math.pi).sum()
        return float(volumes + (scales + rows) / 2 + math.lgamma(self.dof / 2) - math.lgamma(prior.dof / 2))

    def sample(self, *, draws: int = DRAWS, chains: int = CHAINS, seed: int | None = None) -> xr.DataTree:
        """Independent draws, laid out as a run."""
        size, seed = RunSize(draws, 0, chains).require_room(len(self.mean) + 1), resolve_seed(seed)
        rng, shape = np.random.default_rng([seed, *b"exact"]), (size.chains, size.draws)
        sigma2 = self.scale / 2 / rng.standard_gamma(self.dof / 2, shape)
        noise = rng.standard_normal((*shape, len(self.mean))) @ self.root.T
        beta = self.mean + np.sqrt(sigma2)[..., None] * noise
        return self.model.to_tree(beta, sigma2, size, sampler="exact", seed=seed)

    def __repr__(self) -> str:
        return self.table().to_string()


def regression_posterior(model: Regression) -> LinearPosterior:
    """Compute the normal and inverse-gamma posterior of a linear model, in closed form.

    Parameters
    ----------
    model
        A `Regression` of the gaussian family, with the identity link.

    Returns
    -------
    LinearPosterior
        With `table()`, `log_evidence`, and `sample()` for independent draws.

    Examples
    --------
    >>> from comparisons import regression_posterior
    >>> from ppl_mixture import Regression
    >>> model = Regression("y ~ 1", {"y": [1, 2, 5]}, prior_mean=0, prior_precision=1)
    >>> regression_posterior(model).mean.round(3)
    array([2.])
    """
    require_linear(model, "The closed form")
    data, prior, roots = model.data, model.prior, np.sqrt(model.data.weights)
    # beta - prior mean is a ridge regression of what the prior mean leaves of y.
    x = np.vstack([model.columns.T * roots[:, None], np.diag(np.sqrt(prior.precision))])
    left = data.y - data.design.offset - prior.mean @ model.columns
    y = np.append(roots * left, np.zeros_like(prior.mean))
    projected, r = scipy.linalg.qr_multiply(x, y)
    shift = scipy.linalg.solve_triangular(r, projected)
    residuals = y - x @ shift
    root = scipy.linalg.solve_triangular(r, np.eye(len(r)))
    scale = prior.scale + float(residuals @ residuals)
    return LinearPosterior(model, prior.mean + shift, root, prior.dof + len(data.y), scale)
