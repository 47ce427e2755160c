import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytensor.compile import Mode

from handwritten import log_posterior
from ppl_mixture import Mixture, pymc_model
from ppl_mixture.reference.densities import natural_log_density

VARIANCE_KINDS = ["known", "separate", "shared", "independent", "shared and independent"]


def random_model(rng, size, known_weights, variances):
    def positive():
        return np.exp(rng.normal(size=size))

    options = {"prior_mean": rng.normal(0, 3, size), "prior_precision": positive()}
    options |= (
        {"weights": rng.dirichlet(np.full(size, 3))} if known_weights else {"concentration": positive()}
    )
    if variances == "known":
        return Mixture(size, variances=positive(), **options)
    used = 0 if "shared" in variances else slice(None)
    return Mixture(
        size,
        variance_dof=1 + positive()[used],
        variance_scale=positive()[used],
        shared_variance="shared" in variances,
        independent_means="independent" in variances,
        **options,
    )


def random_parameters(rng, model, count):
    size = model.components
    values = {
        "mu": rng.normal(0, 4, (count, size)),
        "sigma2": np.exp(rng.normal(0, 2, count if model.shared_variance else (count, size))),
        "weight": rng.dirichlet(np.ones(size), count),
    }
    return {name: values[name] for name in model.unknowns}


@pytest.mark.parametrize("variances", VARIANCE_KINDS)
@pytest.mark.parametrize("known_weights", [True, False])
@settings(max_examples=3)
@given(size=st.integers(1, 6), n=st.integers(1, 600), seed=st.integers(0, 2**32))
def test_the_log_posterior_equals_that_of_pymc(known_weights, variances, size, n, seed):
    rng = np.random.default_rng(seed)
    model, x = random_model(rng, size, known_weights, variances), rng.normal(0, 5, n)
    parameters = random_parameters(rng, model, 5)
    theirs = natural_log_density(pymc_model(model, x), mode=Mode("py", None))(parameters)
    np.testing.assert_allclose(log_posterior(model, x, parameters), theirs, rtol=1e-9)


@given(
    n=st.integers(300, 20_000),
    narrowest=st.floats(1e-4, 1),
    outlier=st.floats(0, 1e4),
    seed=st.integers(0, 99),
)
def test_compression_keeps_the_error_under_its_limit(n, narrowest, outlier, seed):
    rng, model = np.random.default_rng(seed), Mixture(3, prior_mean=0, prior_precision=0.1, variance_scale=1)
    truth = {
        "mu": np.array([-2.0, 0.0, 3.0]),
        "sigma2": np.array([1.0, narrowest, 2.0]),
        "weight": np.full(3, 1 / 3),
    }
    x = np.append(model.simulate(n, **truth, seed=seed).x, outlier)
    draws = {
        "mu": truth["mu"] + 0.1 * np.sqrt(truth["sigma2"]) * rng.normal(size=(100, 3)),
        "sigma2": truth["sigma2"] * np.exp(0.1 * rng.normal(size=(100, 3))),
        "weight": rng.dirichlet(np.full(3, 200), 100),
    }
    np.testing.assert_allclose(
        log_posterior(model, x, draws, compress=True), log_posterior(model, x, draws), atol=1e-4, rtol=1e-12
    )


def test_outside_the_support_the_density_is_zero():
    inside = {"mu": [0, 1], "sigma2": [1, 1], "weight": [0.5, 0.5]}
    assert np.isfinite(log_posterior(Mixture(2), [0.0, 1.0, 3.0], inside))
    for change in ({"sigma2": [1, -1]}, {"weight": [0.5, 0.7]}, {"weight": [-0.5, 1.5]}):
        assert log_posterior(Mixture(2), [0.0, 1.0, 3.0], inside | change) == -np.inf
