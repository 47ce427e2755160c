"""The reference fit of a regression: NUTS, through nutpie."""

import numpy as np
import xarray as xr

from ppl_mixture.reference.nutpie_model import compile_model
from ppl_mixture.reference.nutpie_runs import run_nutpie
from ppl_mixture.reference.regression.declaration import regression_model
from ppl_mixture.spec.regression.model import Regression, require_regression
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed


def regression_nuts(
    model: Regression,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
) -> xr.DataTree:
    """Sample the PyMC declaration of a regression by NUTS."""
    size, seed = RunSize(draws, warmup, chains), resolve_seed(seed)
    return RegressionNuts(model).fit(size, seed)


class RegressionNuts:
    """Compiles the model once, for any number of fits."""

    def __init__(self, model: Regression) -> None:
        require_regression(model)
        self.model = model
        declared = regression_model(model, whitened=True)
        # With the data left open, other data find this model in the compiler's cache.
        self._compiled = compile_model(declared, [variable.name for variable in declared.data_vars])

    def fit(self, size: RunSize, seed: int, thin: int = 1, target_acceptance: float = 0.85) -> xr.DataTree:
        model, began, rng = self.model, cpu_seconds(), np.random.default_rng([seed, *b"nuts"])
        size.require_room(2 * thin * (len(model.names) + 3))
        starts = np.roll(model.starts(size.chains, rng), bool(model.extra), axis=1)  # It is declared first.
        found = run_nutpie(
            self._compiled,
            list(starts),
            size.draws,
            size.warmup,
            rng,
            thin,
            walled=True,
            target_accept=target_acceptance,
        )
        return model.to_tree(
            found.variables["beta"],
            found.variables.get(model.extra or ""),
            size,
            found.stats,
            {"thin": thin, "target_acceptance": target_acceptance},
            sampler="nuts",
            seed=seed,
            cpu_seconds=cpu_seconds() - began,
        )
