import numba
import numpy as np
import pytest

from handwritten import anneal, parallel_tempering, random_walk
from ppl_mixture import InputError
from tests.known_answers import Z_LIMIT, z_score


@numba.njit
def two_modes(x):
    return np.logaddexp(np.log(0.3) - 0.5 * (x + 20) ** 2, np.log(0.7) - 0.5 * (x - 20) ** 2)


def x_of(run):
    return run["posterior"]["x"].values


@pytest.mark.parametrize("start", [-20, 20])
def test_parallel_tempering_gives_each_mode_its_mass(start):
    assert abs(z_score(x_of(parallel_tempering(two_modes, start, seed=1)) < 0, 0.3)) < Z_LIMIT
    assert (np.sign(x_of(random_walk(two_modes, start, seed=1))) == np.sign(start)).all()


def test_annealing_finds_the_higher_mode_from_the_lower():
    assert anneal(two_modes, -20, seed=1).mode["x"] == pytest.approx(20, abs=0.01)


def test_python_and_numba_give_the_same_chain():
    compiled, plain = (random_walk(f, 20, draws=200, seed=1) for f in (two_modes, two_modes.py_func))
    np.testing.assert_allclose(x_of(compiled), x_of(plain))


def test_the_acceptance_rate_of_a_fixed_step_is_what_theory_says():
    run = random_walk(lambda x: -0.5 * x**2, 0, proposal_variance=4, seed=1)
    acceptance = run["sample_stats"]["acceptance_rate"].values
    assert abs(z_score(acceptance, 2 / np.pi * np.arctan(2 / 2))) < Z_LIMIT
    assert abs(z_score(acceptance, 2 / np.pi * np.arctan(2 / 4))) > Z_LIMIT  # the variance taken for an sd


@pytest.mark.parametrize("target", [0.2, 0.6])
def test_warm_up_reaches_the_acceptance_rate_asked_for(target):
    run = random_walk(lambda x: -0.5 * x @ x, [0, 0], target_acceptance=target, warmup=2000, seed=1)
    assert float(run["sample_stats"]["acceptance_rate"].mean()) == pytest.approx(target, abs=0.04)


def test_a_bounded_density_in_very_different_units():
    def log_density(x):  # Gamma(3, 1) and N(0, 1e6^2)
        return 2 * np.log(x[0]) - x[0] - 0.5 * (x[1] / 1e6) ** 2 if x[0] > 0 else -np.inf

    x = x_of(random_walk(log_density, [1, 0], seed=1))
    assert abs(z_score(x[..., 0], 3)) < Z_LIMIT
    assert abs(z_score(x[..., 1] ** 2, 1e12)) < Z_LIMIT


def test_a_fault_in_the_density_reaches_its_author():
    def fails_later(x):
        return -0.5 * x**2 if x < 2.5 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        random_walk(fails_later, 0, seed=1)
    with pytest.raises(InputError, match="not finite at the start"):
        random_walk(lambda x: -np.inf, 0)
    with pytest.raises(InputError, match="one number"):
        random_walk(lambda x: -0.5 * x**2, [0, 0])
