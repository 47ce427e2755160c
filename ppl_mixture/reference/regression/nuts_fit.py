"""The reference fit of a regression: NUTS, through nutpie."""

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import graph_replace

from ppl_mixture.reference.nutpie_sampling import compile_model, run_nutpie
from ppl_mixture.reference.regression.declaration import regression_model
from ppl_mixture.spec.regression.model import Regression
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed

# Once over this share of a run's transitions has diverged, later runs take the shorter steps.
_MANY_DIVERGENCES, _USUAL_ACCEPTANCE, _CAREFUL_ACCEPTANCE = 0.001, 0.85, 0.97


def regression_nuts(
    model: Regression,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
) -> xr.DataTree:
    """Sample `regression_model(model)` by NUTS.

    Parameters
    ----------
    model
        A `Regression` of any family.
    draws, warmup, chains
        The draws kept from each chain, the iterations discarded before them, and the number of chains.
    seed
        None picks one, which the run records.

    Returns
    -------
    xarray.DataTree
        The draws of `beta`, and of the family's `sigma2`, `phi` or `kappa`.

    Examples
    --------
    >>> from ppl_mixture import Regression, regression_nuts
    >>> model = Regression("y ~ x", {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 5, 4, 8, 9]})
    >>> regression_nuts(model, draws=100, chains=2, seed=1)["posterior"]["beta"].shape
    (2, 100, 2)
    """
    size, seed = RunSize(draws, warmup, chains), resolve_seed(seed)
    return RegressionNuts(model).fit(size, seed)


class RegressionNuts:
    """Compiles the model once, for any number of fits."""

    def __init__(self, model: Regression) -> None:
        self.model, self._acceptance = model, _USUAL_ACCEPTANCE
        moving = _whitened(regression_model(model), model)
        # With the data left open, other data find this model in the compiler's cache.
        self._compiled = compile_model(moving, [variable.name for variable in moving.data_vars])

    def fit(self, size: RunSize, seed: int, thin: int = 1) -> xr.DataTree:
        model, began, rng = self.model, cpu_seconds(), np.random.default_rng([seed, *b"nuts"])
        size.require_room(2 * thin * (len(model.names) + 3))
        starts, options = list(model.starts(size.chains, rng)), {"target_accept": self._acceptance}
        found = run_nutpie(self._compiled, starts, size.draws, size.warmup, rng, thin, walled=True, **options)
        settings = {"thin": thin, "target_acceptance": self._acceptance}
        record = {"sampler": "nuts", "seed": seed, "settings": settings, "cpu_seconds": cpu_seconds() - began}
        if found.stats["diverging"].mean() > _MANY_DIVERGENCES:
            self._acceptance = _CAREFUL_ACCEPTANCE
        beta, extra = found.variables["beta"], found.variables.get(model.extra or "")
        return model.to_tree(beta, extra, size, found.stats, **record)

    def log_posterior(self, run: xr.DataTree) -> np.ndarray:
        """PyMC's log density at each draw of any run, with no Jacobian; -inf outside the support."""
        (centre, root), beta = self.model.whitening, run["posterior"]["beta"].to_numpy()
        z = np.linalg.solve(root, (beta - centre).reshape(-1, len(centre)).T)
        with np.errstate(all="ignore"):
            logs = [np.log(run["posterior"][extra].to_numpy().ravel())] if (extra := self.model.extra) else []
            densities = self._compiled.log_densities(np.column_stack([z.T, *logs])) - sum(logs)
        return np.where(np.isnan(densities), -np.inf, densities).reshape(beta.shape[:-1])


def _whitened(declared: pm.Model, model: Regression) -> pm.Model:
    """The declared density, in coordinates that NUTS finds easy whatever the predictors' units.

    They are z, with beta = centre + root @ z, whose Jacobian is a constant; then the extra parameter's log.
    """
    with pm.Model(model=None) as moving:
        for data in declared.data_vars:
            moving.register_data_var(data)
        z = pm.Flat("z", shape=len(model.names))
        beta = pm.Data("centre", model.whitening.centre) + pm.Data("root", model.whitening.root) @ z
        values = {"beta": pm.Deterministic("beta", beta)}
        if model.extra:
            values[model.extra] = pm.Flat("log_extra")
            pm.Deterministic(model.extra, pm.math.exp(values[model.extra]))
        moved = {declared.rvs_to_values[declared[name]]: value for name, value in values.items()}
        pm.Potential("declared", graph_replace(declared.logp(), moved))
    return moving
