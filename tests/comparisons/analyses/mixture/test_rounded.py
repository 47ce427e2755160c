"""Rounded data have the likelihood of their intervals, in everything that fits or uses a mixture."""

import json
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.compile import Mode
from scipy import integrate, optimize, special, stats

from benchmarks import rounded_oracle as oracle
from comparisons import (
    choose,
    compare,
    compare_samplers,
    enumerate_posterior,
    grid_posterior,
    load_draws,
    validate,
)
from handwritten import (
    em,
    evidence,
    gibbs,
    gibbs_step,
    log_posterior,
    membership,
    metropolis,
    smc,
    with_predictions,
)
from handwritten.mixture.normal.unrounding import truncated_normal
from ppl_mixture import InputError, Mixture, nuts, pymc_model, record_of, with_defaults
from ppl_mixture.prepare.normal.intervals import moments_within
from ppl_mixture.prepare.normal.likelihood import log_likelihood
from ppl_mixture.reference.densities import natural_log_density
from ppl_mixture.reference.mixture.rounded_normal import interval_logp
from tests.comparisons.commands.draws_commands import refusal, run
from tests.known_answers import Z_LIMIT, draws_of, z_score

TRUTH = {"mu": np.array([5, 11]), "sigma2": np.array([0.36, 4]), "weight": np.array([0.5, 0.5])}
X = Mixture(2, rounding=1).simulate(300, **TRUTH, seed=1).x
PRIOR = {"concentration": 1, "prior_mean": 0, "prior_precision": 0.2, "variance_dof": 6, "variance_scale": 3}
# So coarse that the point model is far off, and so few that draws from the prior can be weighted.
FEW = np.array([-2.0, -2, -2, 0, 2, 2, 4])


def by_quadrature(z, half):
    """The log probability of z +- half under N(0, 1), and the mean and mean square within it."""
    top = np.clip(0, z - half, z + half)
    ends = max(z - half - top, -40 / max(1, abs(top))), min(z + half - top, 40 / max(1, abs(top)))
    mass, first, second = (
        integrate.quad(lambda t, p=p: (top + t) ** p * np.exp(-t * (top + t / 2)), *ends, epsabs=1e-13)[0]
        for p in range(3)
    )
    return np.log(mass) + stats.norm.logpdf(top), first / mass, second / mass


@pytest.mark.parametrize("half", [1e-6, 9e-4, 1.1e-3, 0.3, 2.0, 50.0])
@pytest.mark.parametrize("z", [0.0, -0.3, 1.9, -7.0, 45.0, 500.0])
def test_both_sides_give_an_intervals_probability_however_thin_or_far(z, half):
    log_probability, *moments = by_quadrature(z, half)
    expected = pytest.approx(log_probability - np.log(2 * half), rel=1e-8)
    assert log_likelihood(np.array([z]), np.ones(1), 2 * half, np.zeros((3, 1))) == expected
    arguments = map(np.float64, (z, 0, 1, 2 * half))
    assert interval_logp(*arguments).eval(mode=Mode("py", None)) == expected
    assert moments_within(z, half) == pytest.approx(moments, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("ends", [(-0.2, 0.9), (-1.0, 3.0), (0.5, 2.5), (30.0, 30.01), (30.0, 31.0)])
def test_the_truncated_normal(ends):
    rng = np.random.default_rng(1)
    draws = [truncated_normal(*ends, rng) for _ in range(5000)]
    assert stats.kstest(draws, stats.truncnorm(*ends).cdf).pvalue > 1e-4
    assert stats.kstest(draws, stats.uniform(ends[0], np.ptp(ends)).cdf).pvalue < 1e-4


@given(step=st.floats(0.002, 3), sd=st.floats(0.01, 1), seed=st.integers(0, 99))
def test_compression_serves_intervals_too(step, sd, seed):
    rng, model = np.random.default_rng(seed), Mixture(2, rounding=step, **PRIOR)
    truth = {"mu": np.array([0.0, 3]), "sigma2": np.array([sd**2, 25]), "weight": np.array([0.3, 0.7])}
    x = model.simulate(5000, **truth, seed=seed).x
    draws = {name: np.tile(values, (50, 1)) for name, values in truth.items()}
    draws["mu"] += 0.1 * sd * rng.normal(size=(50, 2))
    likelihood = log_posterior(model, x, draws, compress=True)
    np.testing.assert_allclose(likelihood, log_posterior(model, x, draws), atol=1e-4, rtol=0)


def test_the_declaration_has_the_hand_written_density_and_simulates_on_the_datas_grid():
    x, point = X / 2 + 0.25, {name: values[None] for name, values in TRUTH.items()}
    declared = pymc_model(Mixture(2), x)
    theirs = natural_log_density(declared, mode=Mode("py", None))(point)
    assert log_posterior(Mixture(2), x, point) == pytest.approx(theirs, rel=1e-10)
    assert log_posterior(Mixture(2, rounding=0), x, point) != pytest.approx(theirs, abs=0.1)
    for model in (declared, pymc_model(Mixture(2), x, allocations=True)):
        assert set(pm.draw(model["x"], random_seed=1, mode=Mode("py", None)) % 0.5) == {0.25}


@pytest.fixture(scope="module")
def weighted():
    """Draws from the prior, and the interval likelihood of FEW at each."""
    rng, shape = np.random.default_rng(1), (2_000_000, 2)
    sigma2 = PRIOR["variance_scale"] / rng.chisquare(PRIOR["variance_dof"], shape)
    mu = rng.normal(0, np.sqrt(sigma2 / PRIOR["prior_precision"]))
    draws = {"mu": mu, "sigma2": sigma2, "weight": rng.dirichlet([1, 1], len(mu))}
    return draws, np.exp(oracle.log_likelihood(FEW, 2, **draws))


def worst_z_against(weighted, fit):
    prior_draws, likelihoods = weighted
    shares, scores = likelihoods / likelihoods.sum(), []
    for name, cut in [("mu", -1.5), ("mu", 1.5), ("sigma2", 0.6), ("sigma2", 1.2), ("weight", 0.3)]:
        theirs, ours = ((draws[name] < cut).mean(axis=-1) for draws in (prior_draws, draws_of(fit)))
        expected = shares @ theirs
        z, error = z_score(ours, expected), np.linalg.norm(shares * (theirs - expected))
        scores.append(abs(z) / np.hypot(1, z * error / (ours.mean() - expected)))
    return max(scores)


@pytest.mark.parametrize(
    ("sampler", "options"),
    [(gibbs, {}), (metropolis, {}), (metropolis, {"tempering": True}), (nuts, {}), (smc, {})],
)
def test_each_sampler_matches_importance_sampling(weighted, sampler, options):
    assert (
        worst_z_against(weighted, sampler(Mixture(2, rounding=2, **PRIOR), FEW, seed=1, **options)) < Z_LIMIT
    )


def test_the_point_model_does_not(weighted):
    assert worst_z_against(weighted, gibbs(Mixture(2, rounding=0, **PRIOR), FEW, seed=1)) > Z_LIMIT


def test_the_evidence_is_the_likelihood_averaged_over_the_prior(weighted):
    likelihoods, model = weighted[1], Mixture(2, rounding=2, **PRIOR)
    expected, error = np.log(likelihoods.mean()), stats.sem(likelihoods) / likelihoods.mean()
    for record in map(record_of, (evidence(model, FEW, seed=1).run, smc(model, FEW, seed=1))):
        allowed = Z_LIMIT * np.hypot(error, record["log_evidence_se"])
        assert abs(record["log_evidence"] - expected) < allowed < 0.2


@pytest.mark.parametrize("narrowest", [0.6, 0.25])
def test_em_reaches_the_maximum_that_a_general_optimiser_finds(narrowest):
    x = Mixture(2, rounding=1).simulate(1000, **TRUTH | {"sigma2": [narrowest**2, 4]}, seed=1).x

    def depth(vector):
        return -oracle.log_likelihood(x, 1, vector[:2], np.exp(vector[2:4]), special.softmax([0, vector[4]]))

    best, fit = optimize.minimize(depth, [5, 11, -2, 1, 0]), em(Mixture(2), x)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-3)
    assert fit.sigma2 == pytest.approx(np.exp(best.x[2:4]), rel=0.01)
    assert (np.diff(fit.trace) > -1e-6).all()


def test_the_grid_takes_intervals_and_enumeration_says_that_it_cannot():
    model = Mixture(2, weights=[0.4, 0.6], variances=0.5, prior_mean=0, prior_precision=0.2, rounding=2)
    axis = np.linspace(-12, 12, 601)
    mu = np.stack(np.meshgrid(axis, axis), axis=-1)
    heights = oracle.log_likelihood(FEW, 2, mu, np.full(2, 0.5), np.array([0.4, 0.6]))
    expected = special.logsumexp(heights + stats.norm.logpdf(mu, 0, 5**0.5).sum(axis=-1), b=0.04**2)
    assert grid_posterior(model, FEW).log_evidence == pytest.approx(expected, abs=2e-3)
    with pytest.raises(InputError, match="rounding=0"):
        enumerate_posterior(model, FEW)


def test_the_main_job_agrees_on_the_oracles_posterior():
    result = compare_samplers(Mixture(2), X, seed=1)
    assert result.verdict == "agree", result
    prior = {name: np.ravel(value)[0] for name, value in with_defaults(Mixture(2), X).to_dict().items()}
    exact = oracle.tempered_draws(X, 1, 2, prior, np.random.default_rng(1))

    def gap(fit):
        return oracle.largest_gap(
            {name: np.concatenate(draws) for name, draws in draws_of(fit).items()}, exact
        )

    assert max(gap(diagnosis.run) for diagnosis in result.diagnoses.values()) < oracle.ALLOWED
    assert gap(metropolis(Mixture(2, rounding=0), X, seed=1)) > oracle.ALLOWED


def test_heights_in_whole_inches_are_one_normal():
    result = choose(np.random.default_rng(1).normal(69, 2.7, 10_000).round(), seed=1)
    assert (result.components, result.table["bic"].idxmin()) == (1, 1)
    assert result.table.loc[1, "elpd_diff"] > -3
    assert {record_of(fit)["mixture"]["rounding"] for fit in result.runs.values()} == {1}


def test_memberships_and_predictions_are_of_intervals():
    fit = gibbs(Mixture(2), X + 0.5, draws=100, seed=1)
    mu, sigma2, weight = (draws_of(fit)[name][..., None] for name in TRUTH)
    terms = weight * (stats.norm.cdf(X + 1, mu, sigma2**0.5) - stats.norm.cdf(X, mu, sigma2**0.5))
    totals = terms.sum(axis=2, keepdims=True)
    np.testing.assert_allclose(membership(fit), (terms / totals).mean(axis=(0, 1)).T, atol=1e-9)
    predicted = with_predictions(fit, seed=1)
    np.testing.assert_allclose(predicted["log_likelihood"]["x"], np.log(totals[:, :, 0]), atol=1e-7)
    assert set(np.unique(predicted["posterior_predictive"]["x"] % 1)) == {0.5}


def test_a_users_draws_are_held_to_the_point_model_unless_they_ask():
    points, intervals = (metropolis(Mixture(2, rounding=step), X, draws=4000, seed=1) for step in (0, 1))
    for model in (Mixture(2), with_defaults(Mixture(2), X)):
        assert compare(draws_of(points), model, data=X, seed=1).verdict == "agree"
    unasked = compare(draws_of(intervals), Mixture(2), data=X, seed=1)
    assert unasked.verdict == "disagree"
    assert "rounding=1" in str(unasked)
    assert compare(draws_of(intervals), Mixture(2, rounding=1), data=X, seed=1).verdict == "agree"
    assert compare(intervals, Mixture(2), seed=1).verdict == "agree"  # it records its rounding


def test_validate_takes_intervals_when_asked():
    model, points = Mixture(2, rounding=2, **PRIOR), Mixture(2, **PRIOR)
    assert validate(model, gibbs_step(model), seed=1).verdict == "agree"
    assert validate(model, gibbs_step(points), seed=1).verdict == "disagree"


def test_a_found_step_reaches_neither_validate_nor_the_transitions():
    step = gibbs_step(with_defaults(Mixture(2), X))
    assert validate(Mixture(2), step, data=X, seed=1).verdict != "disagree"


class TestCommands:
    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        np.savetxt("x.csv", X)

    @pytest.mark.parametrize(("components", "seed"), [(2, 0), (2, 1), (3, 2)])
    def test_classify_finds_no_component_within_one_step(self, components, seed):
        np.savetxt("one.csv", np.random.default_rng(seed).normal(5, 1.2, 600).round())
        found = json.loads(run(f"classify one.csv -k {components} --seed 1 --json").stdout)
        assert min(row["sd"] for row in found["summary"]) > 12**-0.5

    def test_the_step_is_shown_saved_and_can_be_set(self):
        Path("m.toml").write_text("rounding = 0.5")
        for options, step in {"": 1, "--rounding 0": 0, "--model m.toml": 0.5}.items():
            output = run(f"sample x.csv --draws 50 --out d.nc {options}").stdout
            assert (f"rounded to steps of {step}" in output) == (step > 0)
            assert record_of(load_draws("d.nc"))["mixture"]["rounding"] == step
        assert "rounding must be" in refusal("sample x.csv --out d.nc --rounding -1")


@pytest.mark.parametrize(
    ("name", "step"), [("format_1.nc", 0), ("format_1_rounded.nc", 0), ("format_2.nc", 1)]
)
def test_stored_draws_open_as_the_model_that_made_them(name, step):
    fit = load_draws(Path(__file__).parents[2] / "files" / "fixtures" / name)
    model = Mixture(**record_of(fit)["mixture"])
    assert model.rounding == step
    recomputed = log_posterior(model, fit["observed_data"]["x"], draws_of(fit))
    np.testing.assert_allclose(fit["sample_stats"]["lp"], recomputed, atol=1e-6)
