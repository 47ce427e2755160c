"""posteriordb's low_dim_gauss_mix: a user's own PyMC model and sampler, against Stan's published draws."""

import json

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from tests.comparisons.commands.draws_commands import judged

MODEL = """
import numpy as np
import pymc as pm

y = np.loadtxt("y.txt")
with pm.Model() as model:
    mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    sigma = pm.HalfNormal("sigma", 2, shape=2)
    theta = pm.Beta("theta", 5, 5)
    pm.NormalMixture("y", w=pm.math.stack([theta, 1 - theta]), mu=mu, sigma=sigma, observed=y)
"""
NAMES = {"mu[0]": "mu[1]", "mu[1]": "mu[2]", "sigma[0]": "sigma[1]", "sigma[1]": "sigma[2]", "theta": "theta"}


def sample(y, draws=1500, warmup=100, chains=4):
    """Gibbs with allocations, all chains at once. The half-normal prior on sigma needs an accept step."""
    rng = np.random.default_rng(1)
    mu, sigma, theta = rng.normal([-2, 2], 0.5, (chains, 2)), np.ones((chains, 2)), np.full(chains, 0.5)
    kept = {"mu": [], "sigma": [], "theta": []}
    for _ in range(warmup + draws):
        terms = -0.5 * ((y - mu[..., None]) / sigma[..., None]) ** 2 - np.log(sigma)[..., None]
        first = rng.random((chains, len(y))) < expit(
            terms[:, 0] - terms[:, 1] + np.log(theta / (1 - theta))[:, None]
        )
        member = np.stack([first, ~first], axis=1)
        n = member.sum(axis=2)
        theta = rng.beta(5 + n[:, 0], 5 + n[:, 1])
        precision = 1 / 4 + n / sigma**2
        proposal = rng.normal(member @ y / sigma**2 / precision, precision**-0.5)
        mu = np.where(proposal[:, :1] < proposal[:, 1:], proposal, mu)
        # Proposed from the posterior under a flat prior, so the prior alone decides.
        proposal = np.sqrt((member * (y - mu[..., None]) ** 2).sum(axis=2) / rng.chisquare(n - 1))
        sigma = np.where(np.log(rng.random((chains, 2))) < (sigma**2 - proposal**2) / 8, proposal, sigma)
        for name, value in (("mu", mu), ("sigma", sigma), ("theta", theta)):
            kept[name].append(value)
    return {name: np.stack(values[warmup:], axis=1) for name, values in kept.items()}


def errors(estimate, published):
    """The distance of the mean, sd and quantiles from the published ones, in Monte Carlo errors."""
    # The posterior is close to normal, and the published draws have an ESS above 9,500.
    bulk, tail = (published["sd"] * np.sqrt(1 / estimate[ess] + 1 / 9500) for ess in ("ess_bulk", "ess_tail"))
    scales = {"mean": bulk, "sd": max(bulk, tail) / np.sqrt(2)}
    for key, p in (("q05", 0.05), ("q50", 0.5), ("q95", 0.95)):
        scales[key] = max(bulk, tail) * np.sqrt(p * (1 - p)) / norm.pdf(norm.ppf(p))
    return np.array([abs(estimate[key] - published[key]) / scale for key, scale in scales.items()])


def test_pymc_and_a_hand_written_sampler_match_the_published_posterior(shared_data, tmp_path, monkeypatch):
    folder = shared_data / "posteriordb"
    y = np.array(json.loads((folder / "low_dim_gauss_mix.json").read_text())["y"])
    published = json.loads((folder / "low_dim_gauss_mix-low_dim_gauss_mix.reference.json").read_text())[
        "parameters"
    ]
    monkeypatch.chdir(tmp_path)
    np.savetxt("y.txt", y)
    (tmp_path / "model.py").write_text(MODEL)
    np.savez("mine.npz", **sample(y))

    found = judged("mine.npz --against model.py")
    assert found["verdict"] == "agree", found["reason"]
    assert list(found["runs"]) == ["mine", "PyMC"]
    for run in found["runs"].values():
        for ours, theirs in NAMES.items():
            assert errors(run["quantities"][ours], published[theirs]).max() < 4, ours
        # The two sigmas are a tenth of an sd apart, and the check can tell.
        assert errors(run["quantities"]["sigma[0]"], published["sigma[2]"])[0] > 4
