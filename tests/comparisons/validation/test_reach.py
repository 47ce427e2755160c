"""Samplers that keep the posterior and cannot reach all of it, each beside one that can."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from comparisons import validate
from tests.comparisons.validation.small_models import SD, normal_mean

OPTIONS = {"seed": 1, "max_transitions": 16_000, "tolerance": 0.25}


def accepts(log_ratio, rng):
    return -rng.exponential() < log_ratio


def multiplying(flips):
    def step(state, data, rng):
        mean, old, factor = data["y"].sum() / 4, state["mu"], rng.lognormal()
        new = old * factor * (rng.choice([-1, 1]) if flips else 1)
        gain = ((old - mean) ** 2 - (new - mean) ** 2) / (2 * SD**2)
        return {"mu": new if accepts(gain + np.log(factor), rng) else old}

    return normal_mean(), {"step": step}


def circling(refreshes):
    """Exact Hamiltonian flow, whose energy changes only with a fresh momentum."""

    def loop(y, start, draws, rng):
        point, rows = (start["mu"] - y.sum() / 4) / SD + 1j * rng.normal(), np.empty(draws)
        for i in range(draws):
            point = np.exp(1j * rng.uniform(1, 2)) * (point.real + 1j * rng.normal() if refreshes else point)
            rows[i] = y.sum() / 4 + SD * point.real
        return rows

    return normal_mean(), {"run": loop}


def striding(odd_steps):
    with pm.Model() as model:
        pm.Normal("y", pm.DiscreteUniform("k", 0, 40), 5, observed=[18.0, 23.0])

    def step(state, data, rng):
        old, mean = state["k"], data["y"].mean()
        new = old + rng.choice([-1, 1]) * rng.integers(1, 5) * (1 if odd_steps else 2)
        return {
            "k": new if 0 <= new <= 40 and accepts(((old - mean) ** 2 - (new - mean) ** 2) / 25, rng) else old
        }

    return model, {"step": step}


def labelled(swaps):
    with pm.Model() as model:
        pm.NormalMixture(
            "y", [0.4, 0.6], pm.Normal("mu", 0, 8, shape=2), 1, observed=[-7, -6, -7.5, 6, 7, 7.2]
        )

    def step(state, data, rng):
        def terms(mu):
            return np.log([0.4, 0.6]) - (data["y"][:, None] - mu) ** 2 / 2

        mu = state["mu"]
        gain = np.logaddexp(*terms(mu[::-1]).T).sum() - np.logaddexp(*terms(mu).T).sum()
        mu = mu[::-1] if swaps and rng.random() < 0.5 and accepts(gain, rng) else mu
        z = np.argmax(terms(mu) + rng.gumbel(size=(6, 2)), axis=1)
        precision = 1 / 64 + np.bincount(z, minlength=2)
        return {"mu": rng.normal(np.bincount(z, data["y"], 2) / precision, precision**-0.5)}

    return model, {"step": step}


def hiding_the_precision(updates):
    """With 400 observations a precision that stays at a posterior draw does next to no harm."""
    with pm.Model() as model:
        y = stats.norm.ppf(np.linspace(0.01, 0.99, 400))
        pm.Normal("y", pm.Normal("mu", 0, 1), tau=pm.Gamma("tau", 4, 4), observed=y)

    def loop(y, start, draws, rng):
        tau, rows, total, squares = start["tau"], np.empty(draws), y.sum(), y @ y
        for i in range(draws):
            rows[i] = mu = rng.normal(tau * total / (1 + 400 * tau), (1 + 400 * tau) ** -0.5)
            if updates:
                tau = rng.gamma(204, 1 / (4 + (squares - 2 * mu * total + 400 * mu**2) / 2))
        return {"mu": rows}

    return model, {"run": loop}


@pytest.mark.parametrize("make", [multiplying, circling, striding, labelled, hiding_the_precision])
def test_chains_must_forget_their_start(make):
    model, stuck = make(False)
    result = validate(model, **stuck, **OPTIONS)
    assert result.verdict == "inconclusive", result
    assert "does not reach all of it" in result.reason
    model, free = make(True)
    assert (result := validate(model, **free, **OPTIONS)).verdict == "agree", result


@pytest.mark.parametrize(("observed", "verdict"), [([3.1, 4.0, 3.6], "agree"), ([0.0, 0.0, 0.0], None)])
def test_being_stuck_on_simulated_data_is_counted(observed, verdict):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=observed)
    result = validate(model, **multiplying(False)[1], **OPTIONS)
    assert verdict in (None, result.verdict)
    assert "simulated data sets its chains kept their start" in result.reason
