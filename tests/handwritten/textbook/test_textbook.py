"""The textbook code is right by `validate`, and the compiled kernels give what it gives."""

import subprocess
import sys
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import numpy as np
import pytest
from arviz_stats.base import array_stats

import handwritten
from comparisons import compare, diagnose, read_column, validate
from handwritten import textbook
from handwritten.textbook import inputs, unconstrained
from handwritten.textbook.gibbs_sweep import sweep
from handwritten.textbook.metropolis_walk import walk
from handwritten.textbook.posterior import log_posterior
from ppl_mixture import InputError, Mixture, record_of
from tests.known_answers import ELEVEN_POINTS, TWO_LABELLINGS, Z_LIMIT, draws_of

# No hyperparameter is 0 or 1, or the same for both components, so that a slip in any of them shows.
MEANS = {"prior_mean": [-1.5, 1.7], "prior_precision": [0.7, 1.6], "rounding": 0}
WEIGHTS, VARIANCES = {"concentration": [3, 2]}, {"variance_dof": [6, 8], "variance_scale": [4, 3]}
MODELS = {
    "means": Mixture(2, weights=[0.3, 0.7], variances=[1.3, 0.5], **MEANS),
    "weights": Mixture(2, variances=[1.3, 0.5], **WEIGHTS, **MEANS),
    "variances": Mixture(2, weights=[0.3, 0.7], **VARIANCES, **MEANS),
    "everything": Mixture(2, **WEIGHTS, **VARIANCES, **MEANS),
}
# So few that the prior counts.
X = np.array([-2.31, -1.42, -0.63, 0.94, 1.35, 1.86, 2.27])
SHORT = {"max_transitions": 2_900, "tolerance": 0.45, "seed": 1}
each_model = pytest.mark.parametrize("name", MODELS)
each_sampler = pytest.mark.parametrize("sampler", ["gibbs", "metropolis"])


def transition(model, move):
    """A step for `validate`, from move(x, theta, prior, rng)."""
    prior = inputs.prior_in(model)
    known = inputs.rough_theta(model, X)

    def step(state, data, rng):
        theta = known._make(state.get(name, value) for name, value in zip(inputs.NAMES, known, strict=True))
        moved = dict(zip(inputs.NAMES, move(data["x"], theta, prior, rng), strict=True))
        return {name: moved[name] for name in model.unknowns}

    return step


def ten_steps(x, theta, prior, rng, log_density=unconstrained.log_density):
    log_pi = partial(log_density, x=x, known=theta, prior=prior)
    *_, (point, _) = islice(walk(log_pi, unconstrained.to_point(theta, prior), 0.4, rng), 10)
    return unconstrained.to_theta(point, theta, prior)


@pytest.mark.parametrize("name", ["means", "everything"])
@pytest.mark.parametrize("move", [sweep, ten_steps])
def test_the_samplers_pass_validate(name, move):
    assert validate(MODELS[name], transition(MODELS[name], move), **SHORT).verdict == "agree"


def test_a_sweep_for_another_prior_fails_validate():
    model = MODELS["everything"]
    assert (
        validate(model, transition(replace(model, variance_scale=12), sweep), **SHORT).verdict == "disagree"
    )


def test_a_walk_without_the_jacobian_fails_validate():
    def without(u, x, known, prior):
        return log_posterior(x, unconstrained.to_theta(u, known, prior), prior)

    model = MODELS["everything"]
    step = transition(model, partial(ten_steps, log_density=without))
    assert validate(model, step, **SHORT).verdict == "disagree"


@cache
def textbook_run(sampler, name):
    return getattr(textbook, sampler)(
        MODELS[name], X, draws=1000, warmup=100, thin=1 if sampler == "gibbs" else 4, seed=1
    )


def worst_difference(one, other):
    """In Monte Carlo errors, over the shares of each parameter's draws below three cuts."""
    scores = []
    for name, values in draws_of(one).items():
        for cut in np.quantile(values, [0.15, 0.5, 0.85], axis=(0, 1)):
            below = [(draws_of(run)[name] < cut).astype(float) for run in (one, other)]
            errors = [array_stats.mcse(it, method="mean", chain_axis=0, draw_axis=1) for it in below]
            scores += list((below[0].mean(axis=(0, 1)) - below[1].mean(axis=(0, 1))) / np.hypot(*errors))
    return np.abs(scores).max()


@each_model
@each_sampler
def test_a_kernel_draws_what_the_textbook_draws(sampler, name):
    plain, kernel = textbook_run(sampler, name), getattr(handwritten, sampler)
    assert worst_difference(plain, kernel(MODELS[name], X, seed=1)) < Z_LIMIT
    assert worst_difference(plain, kernel(replace(MODELS[name], prior_mean=[-1.5, 2.7]), X, seed=1)) > Z_LIMIT
    expected = handwritten.log_posterior(MODELS[name], X, draws_of(plain))
    np.testing.assert_allclose(plain["sample_stats"]["lp"], expected, rtol=1e-10)


@each_sampler
def test_with_default_priors_and_starts_compare_finds_agreement(sampler):
    model = Mixture(2)
    x = model.simulate(120, mu=[300, 900], sigma2=[1e4, 4e3], weight=[0.3, 0.7], seed=1).x
    plain = getattr(textbook, sampler)(model, x, warmup=100, thin=1 if sampler == "gibbs" else 8, seed=1)
    assert compare({"textbook": plain, "kernel": handwritten.gibbs(model, x, seed=1)}).verdict == "agree"
    assert (np.diff(draws_of(plain)["mu"]) > 0).all()


def test_a_power_is_the_kernels_power():
    options = {"power": 0.4, "proposal_variance": 1, "draws": 3000, "seed": 1}
    plain = textbook.metropolis(MODELS["means"], X, **options)
    assert worst_difference(plain, handwritten.metropolis(MODELS["means"], X, **options)) < Z_LIMIT
    assert worst_difference(plain, textbook_run("metropolis", "means")) > Z_LIMIT
    assert "not the posterior" in str(compare({"a": plain, "b": textbook_run("gibbs", "means")}))


def test_chains_that_cannot_weigh_two_modes_show_it():
    assert not diagnose(textbook.gibbs(TWO_LABELLINGS, ELEVEN_POINTS, draws=500, seed=1)).passed


@each_model
@pytest.mark.parametrize("objective", ["likelihood", "posterior"])
def test_the_kernels_em_climbs_as_the_textbooks_does(name, objective):
    x = MODELS[name].simulate(200, mu=[-1, 2], sigma2=[1.3, 0.5], weight=[0.3, 0.7], seed=1).x
    climbs = textbook.em, handwritten.em
    plain, kernel = (
        em(MODELS[name], x, objective=objective, start=[0, 1], max_iterations=4) for em in climbs
    )
    for field in ("mu", "sigma2", "weight", "log_likelihood", "bic", "trace", "iterations", "converged"):
        np.testing.assert_allclose(getattr(plain, field), getattr(kernel, field), rtol=1e-10, err_msg=field)
    plain, kernel = (em(MODELS[name], x, objective=objective) for em in climbs)
    assert plain.converged
    assert plain.trace[-1] == pytest.approx(kernel.trace[-1], abs=1e-5)


def test_em_finds_the_galaxies_smallest_cluster_as_the_kernel_does(shared_data):
    x = read_column(shared_data / "mixtures" / "galaxy.csv").values
    np.testing.assert_allclose(textbook.em(Mixture(3), x).mu, handwritten.em(Mixture(3), x).mu, rtol=1e-4)


@each_sampler
def test_a_seed_repeats_a_run_and_thinning_keeps_part_of_it(sampler):
    run = partial(getattr(textbook, sampler), MODELS["everything"], X, start=[-1, 1], chains=2)
    whole, thinned = run(draws=30, warmup=6, thin=1, seed=1), run(draws=10, warmup=2, thin=3, seed=1)
    assert np.array_equal(draws_of(whole)["mu"][:, 2::3], draws_of(thinned)["mu"])
    assert not np.array_equal(draws_of(whole)["mu"], draws_of(run(draws=30, warmup=6, thin=1, seed=2))["mu"])
    assert record_of(whole)["sampler"] == f"textbook {sampler}"


def test_numba_is_not_needed():
    code = (
        "import sys; sys.modules['numba'] = None;"
        "from handwritten import textbook; from ppl_mixture import Mixture;"
        "model = Mixture(2, variances=1, concentration=1, prior_mean=0, prior_precision=1); x = [1, 2, 8];"
        "textbook.gibbs(model, x, draws=5); textbook.metropolis(model, x, draws=5); textbook.em(model, x)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("method", [textbook.gibbs, textbook.metropolis, textbook.em])
@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Mixture(2, shared_variance=True), {}, "does not cover shared_variance"),
        (Mixture(2, independent_means=True), {}, "does not cover independent_means"),
        (Mixture(2, rounding=0.01), {}, "does not cover rounding"),
        (Mixture(2, concentration=0.001), {}, "does not cover a concentration"),
        ("mixture", {}, "must be a Mixture"),
        (MODELS["means"], {"start": [1, 2, 3]}, "2 components"),
        (MODELS["means"], {"start": {"mu": [1, 2], "sigma2": 1}}, "only unknowns"),
    ],
)
def test_what_is_not_covered_is_refused(method, model, options, message):
    with pytest.raises(InputError, match=message):
        method(model, X, **options)


def test_what_has_no_answer_is_refused():
    with pytest.raises(InputError, match="takes a power only"):
        textbook.metropolis(MODELS["variances"], X, power=0.1)
    with pytest.raises(InputError, match="broke down"):
        textbook.em(Mixture(2), [0, 1, 2, 3, 50], start={"mu": [1, 50], "sigma2": 1})
    with pytest.raises(InputError, match="no mode"):
        textbook.em(replace(MODELS["weights"], concentration=0.5), X, objective="posterior")
