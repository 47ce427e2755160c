"""What a user would write without us: one PyMC fit to a given ESS, and ArviZ's figures of it.

    python -m benchmarks.plain_script DATA DRAWS FOLDER

It samples only the reference, so it does a third of our job. It prints its sampling seconds and its ESS.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import arviz as az
import arviz_plots as azp
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr


def arviz_figures(runs: dict[str, xr.DataTree], folder: Path) -> None:
    overlaid = [azp.plot_dist, azp.plot_trace, azp.plot_rank, azp.plot_autocorr]
    # The report shows five points of bulk ESS, and six pairs.
    overlaid.append(partial(azp.plot_ess_evolution, n_points=5, visuals={"ess_tail": False}))
    pairs = partial(azp.plot_pair, var_names=["mu", "sigma2"], marginal=False)
    with warnings.catch_warnings(action="ignore"):
        for plot, draws in [*((plot, runs) for plot in overlaid), (pairs, next(iter(runs.values())))]:
            figure = plot(draws, backend="matplotlib").viz["figure"].item()
            figure.savefig(folder / "figure.png", dpi=72)
            plt.close(figure)


def main(data: str, draws: str, folder: str) -> None:
    import pymc as pm

    x = np.loadtxt(data)
    with pm.Model():
        weight = pm.Dirichlet("weight", np.ones(2))
        sigma2 = pm.InverseGamma("sigma2", 1.5, 0.5, shape=2)
        mu = pm.Normal("mu", x.mean(), (35 * sigma2) ** 0.5, transform=pm.distributions.transforms.ordered)
        pm.NormalMixture("x", weight, mu, sigma=sigma2**0.5, observed=x)
        options = {"nuts_sampler": "nutpie", "nuts": {"adaptation": "low_rank"}, "progressbar": False}
        run = pm.sample(
            int(draws), chains=2, initvals={"mu": np.quantile(x, [0.25, 0.75])}, random_seed=1, **options
        )
    summary = az.summary(run, round_to="none")
    arviz_figures({"nuts": run}, Path(folder))
    run.to_netcdf(Path(folder) / "draws.nc")
    print(run["posterior"].attrs["sampling_time"], summary["ess_bulk"].min())


if __name__ == "__main__":
    main(*sys.argv[1:])
