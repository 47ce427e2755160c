import arviz as az
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from comparisons import diagnose, enumerate_posterior
from handwritten import gibbs, membership, metropolis, predictive_density, relabel, with_predictions
from ppl_mixture import Mixture, with_defaults
from tests.known_answers import ELEVEN_POINTS, TWO_LABELLINGS, Z_LIMIT, draws_of, z_score


@pytest.fixture(scope="module")
def run():
    return metropolis(TWO_LABELLINGS, ELEVEN_POINTS, seed=1)


def test_the_predictive_density_is_a_ratio_of_evidences(run):
    points = np.array([-4.0, 0.0, 3.0])
    log_evidence = enumerate_posterior(TWO_LABELLINGS, ELEVEN_POINTS).log_evidence
    found = predictive_density(run, points)
    mu = draws_of(run)["mu"]
    for point, mean in zip(points, found.mean, strict=True):
        exact = np.exp(
            enumerate_posterior(TWO_LABELLINGS, [*ELEVEN_POINTS, point]).log_evidence - log_evidence
        )
        series = stats.norm.pdf(point, mu) @ [0.4, 0.6]
        assert mean == pytest.approx(series.mean(), rel=1e-6)
        assert abs(z_score(series, exact)) < Z_LIMIT
    assert (found.low < found.high).all()


def test_it_integrates_to_one(run):
    found = predictive_density(run, np.linspace(-12, 12, 400))
    assert integrate.trapezoid(found.mean, found.x) == pytest.approx(1, abs=1e-3)


def test_a_clusters_membership_is_the_mass_of_its_labelling(run):
    in_order = draws_of(run)["mu"][..., 0] < 0
    assert membership(run)[0, 0] == pytest.approx(in_order.mean(), abs=1e-3)
    assert abs(z_score(in_order, 0.7244)) < Z_LIMIT


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5))
def test_memberships_are_probabilities_for_any_new_value(run, values):
    found = membership(run, values)
    assert (found >= 0).all()
    assert found.sum(axis=1) == pytest.approx(1)


def test_arviz_reads_the_predictions(run):
    tree = with_predictions(run, draws=500, seed=1)
    mu, x = tree["posterior"]["mu"].values, ELEVEN_POINTS[3]
    assert tree["log_likelihood"]["x"].values[..., 3] == pytest.approx(
        np.log(stats.norm.pdf(x, mu) @ [0.4, 0.6])
    )
    below = (tree["posterior_predictive"]["x"].values < 0).mean(axis=2)
    assert abs(z_score(below - stats.norm.cdf(0, mu) @ [0.4, 0.6], 0)) < Z_LIMIT
    assert az.loo(tree).elpd < tree["log_likelihood"]["x"].mean(("chain", "draw")).sum()


def test_relabelling_parts_components_that_share_a_mean():
    x = Mixture(2).simulate(600, mu=[0, 0], sigma2=[1, 16], weight=[0.5, 0.5], seed=1).x
    run = gibbs(with_defaults(Mixture(2), x), x, draws=4000, seed=1)
    narrow_first = [np.mean(np.diff(draws_of(tree)["sigma2"]) > 0) for tree in (run, relabel(run))]
    assert 0.02 < narrow_first[0] < 0.98
    assert narrow_first[1] in (0, 1)
    assert diagnose(relabel(run)).passed
