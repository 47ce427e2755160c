"""`fit_model` on awkward posteriors whose answers quadrature or enumeration gives."""

import itertools

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
from scipy import special, stats

from comparisons.agreement.estimates import mean_and_sd, rhat
from ppl_mixture import fit_model
from ppl_mixture.reference.any_model import ModelFitter
from ppl_mixture.reference.general.graph import ModelGraph
from ppl_mixture.reference.general.summing_out import sum_out
from ppl_mixture.reference.symmetry import find_symmetry
from ppl_mixture.support.run_size import RunSize
from ppl_mixture.support.trees import record_of

SIZE = RunSize(2000, 500, 4)


def errors_from(draws, truth):
    """How many Monte Carlo errors the mean of `draws` lies from `truth`."""
    mean, _, error = mean_and_sd(np.asarray(draws, float))
    return abs(mean - truth) / error


def test_a_centred_hierarchy_is_sampled_into_its_neck():
    y, se = np.array([4.0, -1, 2.5, 0.5, -3, 1]), np.array([3.0, 2, 4, 2, 3, 2.5])
    with pm.Model() as model:
        precision = pm.Gamma("precision", 0.001, 0.001)
        pm.Normal("y", pm.Normal("effect", pm.Normal("mean", 0, 100), tau=precision, shape=6), se, observed=y)
    logs = np.linspace(-12, 10, 2000)
    covariances = 100**2 + np.eye(6) * (se**2 + np.exp(-logs)[:, None, None])
    likelihood = [stats.multivariate_normal(cov=covariance).logpdf(y) for covariance in covariances]
    weights = special.softmax(0.001 * logs - 0.001 * np.exp(logs) + likelihood)

    fit = fit_model(model, seed=1)
    assert record_of(fit)["divergent_share"] < 0.001
    in_neck = fit["posterior"]["precision"].values > 100
    assert errors_from(in_neck, weights[logs > np.log(100)].sum()) < 4
    assert errors_from(in_neck, weights[logs > np.log(200)].sum()) > 4


def test_far_modes_get_their_masses():
    y = np.array([-1.0, -1.1, -0.9, 30, 30.3, 29.7])
    with pm.Model() as model:
        pm.StudentT("y", 20, mu=pm.Normal("mu", 0, 20), sigma=1, observed=y)
    grid = np.linspace(-20, 50, 20_000)
    weights = special.softmax(stats.norm(0, 20).logpdf(grid) + stats.t(20).logpdf(y - grid[:, None]).sum(1))
    far = fit_model(model, seed=1)["posterior"]["mu"].values > 15
    assert rhat(far.astype(float)) < 1.01
    assert errors_from(far, weights[grid > 15].sum()) < 4 < errors_from(far, 0.5)


def test_a_mode_that_no_start_finds_is_taken_up_once_it_is_shown():
    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Normal("other", 0, 1)
        bumps = [np.log(mass) - (x - place) ** 2 / 2 for place, mass in [(0, 0.3), (500, 0.7), (-500, 1e-12)]]
        pm.Potential("bumps", pm.math.logsumexp(pm.math.stack(bumps)))
    fitter, noise = ModelFitter(model), np.random.default_rng(1).normal(size=200)
    assert fitter.fit(SIZE, 1)["posterior"]["x"].max() < 10
    assert not fitter.consider({"x": noise})
    assert not fitter.consider({"x": noise - 500})
    assert fitter.consider({"x": np.append(noise, 500.5)})
    assert errors_from(fitter.fit(SIZE, 2)["posterior"]["x"].values > 250, 0.7) < 4


def test_groups_that_differ_are_not_taken_for_components():
    counts = np.array([[0, 0, 2, 3, 4, 3, 2, 5, 1], [0, 0, 5, 6, 4, 3, 3, 5, 4]])
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 0.5, shape=2)
        pm.ZeroInflatedPoisson("y", 0.7, rate[:, None], observed=counts)
    grid = np.linspace(0.01, 15, 5000)[:, None, None]
    terms = np.log(0.3 * (counts == 0) + 0.7 * stats.poisson.pmf(counts, grid)).sum(axis=-1)
    means = (grid[:, 0] * special.softmax(terms + stats.gamma.logpdf(grid[:, 0], 2, scale=2), axis=0)).sum(0)

    fitter = ModelFitter(model)
    rates = fitter.fit(SIZE, 1)["posterior"]["rate"].values
    assert find_symmetry(model, fitter.log_density, {"rate": rates[0, :4]}) is None
    assert errors_from(np.diff(rates)[..., 0], means[1] - means[0]) < 4


def test_an_ordering_on_a_positive_variable_is_kept():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 0.4, shape=2, transform=pm.distributions.transforms.ordered)
        pm.Mixture("y", [0.4, 0.6], pm.Poisson.dist(rate), observed=[0, 1, 2, 1, 8, 11, 9])
    assert (np.diff(fit_model(model, draws=200, seed=1)["posterior"]["rate"].values) > 0).all()


def test_allocations_are_summed_out_and_drawn_again():
    y = np.array([-1.5, -0.2, 0.4, 1.1, 2.6, 3.0])
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.4, shape=6)
        pm.Normal("y", z * pm.Normal("mu", 1, 1), 1, observed=y)
    settings = np.array(list(itertools.product([0, 1], repeat=6)))
    masses = [
        stats.multivariate_normal(z, np.eye(6) + np.outer(z, z)).logpdf(y) + z.sum() * np.log(0.4 / 0.6)
        for z in settings
    ]
    fit = fit_model(model, seed=1)
    assert record_of(fit)["sampler"] == "nuts"
    z = fit["posterior"]["z"].values
    assert max(map(errors_from, np.moveaxis(z, -1, 0), special.softmax(masses) @ settings)) < 4
    # Allocations drawn apart from mu would have the right margins, and be independent.
    together = special.softmax(masses) @ (settings[:, 4] * settings[:, 5])
    assert errors_from(z[..., 4] * z[..., 5], together) < 4


def test_indicators_that_share_a_term_are_summed_out_together_or_not_at_all():
    def summed(count):
        with pm.Model() as model:
            pm.Normal("y", pm.Bernoulli("on", 0.5, shape=count).sum() * pm.Normal("b"), 1, observed=2.0)
        return sum_out(ModelGraph(model), np.random.default_rng(1))

    assert summed(3).settings.shape == (8, 3)
    assert summed(40) is None


def test_a_wall_without_a_transform_is_no_divergence():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 3, 1), observed=[0.4, 2.0, 1.3])
    fit = fit_model(model, draws=4000, seed=1)
    assert record_of(fit)["divergent_share"] < 0.001
    assert errors_from(fit["posterior"]["top"].values, 2 * 6 / 5) < 4  # the posterior is Pareto(6, 2)


@pytest.mark.parametrize("library", [pm, pmd])
def test_dims_and_coords_are_kept(library):
    with pm.Model(coords={"dose": ["low", "high"], "site": [7, 8, 9]}) as model:
        effect = library.Normal("effect", 0, 1, dims=("dose", "site"))
        library.Deterministic("flipped", effect.T, dims=("site", "dose"))
    posterior = fit_model(model, draws=50, warmup=50, seed=1)["posterior"]
    assert posterior["effect"].dims == ("chain", "draw", "dose", "site")
    assert (posterior["effect"] == posterior["flipped"]).sel(dose="high", site=9).all()
