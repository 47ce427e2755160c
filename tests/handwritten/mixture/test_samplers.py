"""The hand-written samplers on awkward data, and what they promise about seeds and records."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from comparisons import compare, enumerate_posterior
from handwritten import gibbs, log_posterior, metropolis
from ppl_mixture import InputError, Mixture, record_of
from ppl_mixture.spec.example import example_data
from tests.known_answers import ELEVEN_POINTS, TWO_LABELLINGS, Z_LIMIT, draws_of, worst_z, z_score

both = pytest.mark.parametrize("sampler", [gibbs, metropolis])


@both
def test_a_seed_gives_the_same_draws_on_any_number_of_threads(sampler, monkeypatch):
    runs = []
    for cores, seed in ((1, 5), (3, 5), (3, 6)):
        monkeypatch.setattr("ppl_mixture.support.cores.usable_cores", lambda cores=cores: cores)
        runs.append(draws_of(sampler(Mixture(2), example_data(300), draws=200, seed=seed))["mu"])
    assert np.array_equal(runs[0], runs[1])
    assert not np.array_equal(runs[1], runs[2])


@both
def test_the_recorded_log_posterior_is_that_of_the_draws(sampler):
    x = example_data(3000)
    run = sampler(Mixture(2), x, draws=100, seed=1)
    np.testing.assert_allclose(
        run["sample_stats"]["lp"], log_posterior(Mixture(2), x, draws_of(run)), atol=1e-4, rtol=0
    )
    assert run["posterior"]["mu"].dims == ("chain", "draw", "component")
    assert (np.diff(run["posterior"]["mu"]) >= 0).all()
    assert record_of(run)["seed"] == 1


def test_the_recorded_acceptance_is_how_often_the_walk_moves():
    run = metropolis(TWO_LABELLINGS, ELEVEN_POINTS, proposal_variance=0.5, label_move=False, seed=1)
    moved = np.diff(draws_of(run)["mu"][..., 0]) != 0
    assert abs(z_score(moved - run["sample_stats"]["acceptance_rate"].values[:, 1:], 0)) < Z_LIMIT


@both
def test_empty_components_follow_the_prior(sampler):
    model, x = Mixture(4, concentration=0.001), np.array([-1.0, -0.2, 0.1, 0.9, 2.0])
    draws = draws_of(sampler(model, x, seed=1))
    assert all(np.isfinite(values).all() for values in draws.values())
    exact = enumerate_posterior(model, x)
    for name, cut in (("mu", 2.0), ("sigma2", exact.model.variance_scale[0] / 2)):
        assert abs(z_score((draws[name] <= cut).mean(axis=-1), exact.cdf(name, 0, cut))) < Z_LIMIT


@both
def test_distant_clusters_keep_their_own_variances(sampler):
    x = Mixture(2).simulate(100, mu=[-2000, 2000], sigma2=1, weight=0.5, seed=1).x
    sigma2 = np.median(draws_of(sampler(Mixture(2), x, seed=1))["sigma2"], axis=(0, 1))
    np.testing.assert_allclose(sigma2, [x[x < 0].var(), x[x > 0].var()], rtol=0.1)


@both
def test_new_units_give_the_same_fit(sampler):
    x = Mixture(2).simulate(100, mu=[-2000, 2000], sigma2=1, weight=0.5, seed=1).x
    plain, moved = (
        draws_of(sampler(Mixture(2), x, seed=1)),
        draws_of(sampler(Mixture(2), 1000 * x + 1e9, seed=2)),
    )
    restored = moved | {"mu": (moved["mu"] - 1e9) / 1000, "sigma2": moved["sigma2"] / 1e6}
    assert compare({"plain": plain, "restored": restored}).verdict == "agree"


@both
def test_ties_collapse_no_variance(sampler, shared_data):
    waiting = np.genfromtxt(shared_data / "mixtures" / "faithful.csv", delimiter=",", names=True)["waiting"]
    assert draws_of(sampler(Mixture(2), waiting, seed=1))["sigma2"].min() > 10


def test_independent_means_agree_with_importance_sampling():
    x, rng = np.array([-1.5, -0.7, 0.9, 1.6, 2.2]), np.random.default_rng(1)
    model = Mixture(
        2,
        weights=0.5,
        prior_mean=0,
        prior_precision=0.25,
        variance_dof=6,
        variance_scale=4,
        independent_means=True,
    )
    mu, sigma2 = rng.normal(0, 2, (400_000, 2)), 4 / rng.chisquare(6, (400_000, 2))
    weights = stats.norm.pdf(x[:, None, None], mu, np.sqrt(sigma2)).sum(axis=2).prod(axis=0)
    picked = rng.choice(len(mu), (4, 1500), p=weights / weights.sum())
    runs = {sampler.__name__: sampler(model, x, draws=4000, seed=1) for sampler in (gibbs, metropolis)}
    assert compare(runs | {"weighted": {"mu": mu[picked], "sigma2": sigma2[picked]}}).verdict == "agree"


def test_parallel_tempering_keeps_the_exact_posterior():
    model, x = Mixture(3), ELEVEN_POINTS[1:9]
    run = metropolis(model, x, tempering=True, draws=1000, seed=1)
    assert len(record_of(run)["settings"]["powers"]) > 3
    assert worst_z(draws_of(run), enumerate_posterior(model, x)) < Z_LIMIT


def test_a_power_widens_a_normal_posterior_by_its_root():
    model, x = Mixture(1, variances=1, prior_mean=0, prior_precision=1), np.array([0.5, 1.0, 1.5])
    run = metropolis(model, x, power=0.1, seed=1)
    squares = (draws_of(run)["mu"][..., 0] - 0.75) ** 2
    assert abs(z_score(squares, 0.25 / 0.1)) < Z_LIMIT
    assert "not the posterior" in str(compare({"a": run, "b": metropolis(model, x, seed=1)}))


@both
@settings(max_examples=15)
@given(
    x=st.lists(st.integers(-50, 50), min_size=2, max_size=12).filter(lambda x: len(set(x)) > 1),
    scale=st.sampled_from([1e-12, 1.0, 1e12]),
    components=st.integers(1, 5),
)
def test_any_small_data_give_draws_inside_the_support(sampler, x, scale, components):
    run = sampler(Mixture(components), scale * np.array(x), draws=20, warmup=20, thin=1, seed=1)
    draws = draws_of(run)
    assert np.isfinite(run["sample_stats"]["lp"]).all()
    assert (draws["sigma2"] > 0).all()
    assert components == 1 or np.allclose(draws["weight"].sum(axis=-1), 1)


@both
def test_ctrl_c_stops_a_run_that_would_take_hours(sampler):
    x = example_data(5000)
    sampler(Mixture(2), x, draws=2)
    threads = threading.active_count()
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            sampler(Mixture(2), x, draws=100_000, thin=100_000)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    time.sleep(0.1)
    assert threading.active_count() <= threads


@both
@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([], {}, "empty"),
        ([2.5, 2.5], {}, "every value is 2.5"),
        ([1, np.inf], {}, "inf at index 1"),
        ([[1, 2], [3, 4]], {}, "one column"),
        (["a", "b"], {}, "real numbers"),
        ([1, 2], {"draws": 0}, "draws"),
        ([1, 2], {"draws": 10**9}, "limit"),
        ([1, 2], {"start": [1, 2, 3]}, "2 components"),
        ([1, 2], {"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_named(sampler, x, options, message):
    with pytest.raises(InputError, match=message):
        sampler(Mixture(2), x, **options)
