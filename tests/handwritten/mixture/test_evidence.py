import numpy as np
import pytest

from comparisons import enumerate_posterior, read_column
from handwritten import evidence, smc
from ppl_mixture import Mixture, record_of
from tests.known_answers import ELEVEN_POINTS, TWO_LABELLINGS, Z_LIMIT, z_score

X = np.array([-2.9, -2.1, -1.7, -2.4, 0.2, 0.6, 2.3, 3.1, 2.6])
MODELS = {
    "one component": Mixture(1),
    "exchangeable": Mixture(3),
    "shared variance": Mixture(3, shared_variance=True),
    "known weights": Mixture(3, weights=[0.2, 0.3, 0.5]),
    "two of a kind": Mixture(3, variances=[1, 1, 0.3]),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_evidence_is_that_of_enumeration(name):
    found, exact = evidence(MODELS[name], X, seed=1), enumerate_posterior(MODELS[name], X).log_evidence
    assert abs(found.log_evidence - exact) < Z_LIMIT * found.se
    # So an error of log 2, as from forgetting the labellings, would be far outside.
    assert Z_LIMIT * found.se < np.log(2) / 3


def test_its_standard_error_is_the_spread_of_its_errors():
    found = [evidence(TWO_LABELLINGS, ELEVEN_POINTS, draws=500, seed=seed) for seed in range(40)]
    z = np.array([(one.log_evidence + 24.869532) / one.se for one in found])
    assert abs(z.mean()) < Z_LIMIT / np.sqrt(len(z))
    assert abs(np.log(z.std())) < Z_LIMIT / np.sqrt(2 * len(z))


@pytest.mark.parametrize(
    ("components", "shared", "published"), [(2, True, -239.764), (3, True, -226.803), (3, False, -226.791)]
)
def test_the_published_galaxy_values(shared_data, components, shared, published):
    prior = {"prior_mean": 20, "prior_precision": 0.01, "variance_dof": 6, "variance_scale": 40}
    model = Mixture(components, shared_variance=shared, independent_means=True, concentration=1, **prior)
    x = read_column(shared_data / "mixtures" / "galaxy.csv").values
    assert evidence(model, x, draws=8000, seed=1).log_evidence == pytest.approx(published, abs=0.05)


def test_smc_gives_odd_and_even_labellings_their_shares():
    model = Mixture(3, variances=0.01, prior_mean=[-0.01, 0, 0.01], prior_precision=1e-4)
    mu = smc(model, [-5.1, -4.9, -0.1, 0.1, 4.9, 5.1], seed=1)["posterior"]["mu"].values
    odd = sum(mu[..., i] > mu[..., j] for i, j in ((0, 1), (0, 2), (1, 2))) % 2
    assert abs(z_score(odd, 0.5)) < Z_LIMIT


@pytest.mark.parametrize("name", ["exchangeable", "shared variance", "known weights"])
def test_smc_gives_the_same(name):
    record = record_of(smc(MODELS[name], X, chains=8, draws=500, seed=1))
    exact = enumerate_posterior(MODELS[name], X).log_evidence
    assert abs(record["log_evidence"] - exact) < Z_LIMIT * record["log_evidence_se"] < np.log(2)
