import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from comparisons import validate
from ppl_mixture.support.errors import InputError


@pytest.fixture(scope="module")
def model():
    with pm.Model() as declared:
        mu, tau = pm.Normal("mu", 1, 2), pm.Gamma("tau", 3, 2)
        pm.Normal("y", mu, tau=tau, observed=[0.3, 1.2, -0.4, 2.2])
    return declared


def log_density(state, data, prior=1.0, count=4):
    mu, tau = state["mu"], state["tau"]
    likelihood = count / 2 * np.log(tau) - tau * ((data["y"] - mu) ** 2).sum() / 2
    return likelihood - prior * (mu - 1) ** 2 / 8 + 2 * np.log(tau) - 2 * tau


@settings(max_examples=5)
@given(st.floats(-1e4, 1e4), st.integers(0, 2**31))
def test_any_constant_is_allowed(model, constant, seed):
    result = validate(model, log_density=lambda state, data: log_density(state, data) + constant, seed=seed)
    assert result.verdict == "agree"


@pytest.mark.parametrize(
    ("mistake", "variable", "cause"),
    [
        ({"prior": 0}, "mu", "the term of `mu` is missing"),
        ({"prior": 1.001}, "mu", "multiplied by 1.001"),
        ({"count": 6}, "tau", "+1 * log(tau)"),
    ],
)
def test_the_variable_and_the_term_are_named(model, mistake, variable, cause):
    result = validate(model, log_density=lambda state, data: log_density(state, data, **mistake), seed=1)
    assert (result.verdict, result.variable) == ("disagree", variable)
    assert cause in result.advice
    assert list(result.evidence["pattern"]) == ["differs", "matches"]


@pytest.mark.parametrize(("power", "verdict"), [(-1, "agree"), (1, "disagree")])
def test_a_conditional_may_be_a_scipy_distribution(model, power, verdict):
    def of_tau(state, data):
        return stats.gamma(3 + 2, scale=(2 + ((data["y"] - state["mu"]) ** 2).sum() / 2) ** power)

    result = validate(model, conditionals={"mu": log_density, "tau": of_tau}, seed=1)
    assert (result.verdict, result.block) == (verdict, "tau" if power > 0 else None)


def test_bad_conditionals_are_named(model):
    with pytest.raises(InputError, match="no free variable `tua`"):
        validate(model, conditionals={"tua": log_density})
    with pytest.raises(InputError, match="must return the log density"):
        validate(model, conditionals={"tau": lambda state, data: None})


@pytest.fixture(scope="module")
def bounded():
    with pm.Model() as declared:
        pm.Normal("y", 0, pm.Uniform("sd", 0, 3), observed=[2.3, -1.2, 3.4])
    return declared


def of_the_sd(low, high):
    def density(state, data):
        sd = state["sd"]
        return -1.5 * np.log(sd**2) - data["y"] @ data["y"] / (2 * sd**2) if low < sd < high else -np.inf

    return density


@pytest.mark.parametrize("bounds", [(0, np.inf), (-np.inf, 3), (0, 6)])
def test_mass_outside_the_support(bounded, bounds):
    result = validate(bounded, log_density=of_the_sd(*bounds), seed=1)
    assert (result.verdict, result.variable) == ("disagree", "sd")
    assert not 0 <= result.state["sd"] <= 3
    assert "inside_support=True" in result.advice
    assert validate(bounded, log_density=of_the_sd(*bounds), inside_support=True, seed=1).verdict == "agree"
    assert validate(bounded, log_density=of_the_sd(0, 3), seed=1).verdict == "agree"


@pytest.mark.parametrize(("count", "verdict"), [(4, "agree"), (4.1, "disagree")])
def test_single_precision_is_no_mistake(model, count, verdict):
    def single(state, data):
        narrow = ({name: np.float32(x) for name, x in values.items()} for values in (state, data))
        return float(log_density(*narrow, count=count))

    assert validate(model, log_density=single, seed=1).verdict == verdict


def test_a_density_of_the_logarithm_is_named(model):
    def unconstrained(state, data):
        u = np.log(state["tau"])
        return log_density({"mu": state["mu"], "tau": np.exp(u)}, data) + u

    result = validate(model, log_density=unconstrained, seed=1)
    assert result.verdict == "inconclusive"
    assert "that of log(tau)" in result.reason


@pytest.mark.parametrize(("lowest", "verdict"), [(-np.inf, "agree"), (0, "disagree")])
def test_a_wrong_bound_where_the_density_is_far_below_underflow(lowest, verdict):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=stats.norm.ppf(np.linspace(0.001, 0.999, 900)))

    def density(state, data):
        mu = state["mu"]
        return -(mu**2 + ((data["y"] - mu) ** 2).sum()) / 2 if mu > lowest else -np.inf

    assert validate(model, log_density=density, seed=1).verdict == verdict


@pytest.mark.parametrize(("keeps_order", "verdict"), [(True, "agree"), (False, "disagree")])
def test_an_ordering_is_part_of_the_support(keeps_order, verdict):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1, shape=2, transform=pm.distributions.transforms.ordered)
        pm.Normal("y", mu, 1, observed=[0.4, 0.1])

    def density(state, data):
        mu = state["mu"]
        return -np.inf if keeps_order and mu[0] > mu[1] else -(mu @ mu + ((data["y"] - mu) ** 2).sum()) / 2

    assert validate(model, log_density=density, seed=1).verdict == verdict


def test_a_density_that_changes_its_data(model):
    def in_place(state, data):
        value = log_density(state, data)
        data["y"] -= state["mu"]
        return value

    result = validate(model, log_density=in_place, seed=1)
    assert (result.verdict, "in place" in result.advice) == ("disagree", True)


@pytest.mark.parametrize(("floor", "verdict"), [(1e-12, "agree"), (1e-3, "disagree")])
def test_a_floor_matters_only_where_there_is_mass(floor, verdict):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 5), 1, observed=[5.3, 6.2, 4.6])

    def density(state, data):
        return np.log(stats.norm.pdf(data["y"], state["mu"]) + floor).sum() - state["mu"] ** 2 / 50

    assert validate(model, log_density=density, seed=1).verdict == verdict
