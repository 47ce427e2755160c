"""Faults that all the samplers share, and so would agree on."""

import importlib
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import rounded_oracle as oracle
from comparisons import choose, compare, compare_samplers, enumerate_posterior, twin_test
from comparisons.analyses.mixture.classifying import classification
from handwritten import evidence, metropolis
from handwritten.mixture.normal.density import log_posterior
from handwritten.mixture.normal.evidence_bounds import evidence_floor, mass_ceiling
from ppl_mixture import Mixture, nuts, record_of, smc, with_defaults
from ppl_mixture.prepare import compression, panels
from ppl_mixture.prepare.normal import compressing, modes, state
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.reference.mixture import declaration
from tests.handwritten.mixture.test_density import random_model

POINTS = Mixture(2, rounding=0)
CLUSTERS = Mixture(2).simulate(400, mu=[-3, 3], sigma2=[1, 1.1], weight=[0.4, 0.6], seed=1).x


def tied(seed):
    return Mixture(2, rounding=1).simulate(400, mu=[5, 11], sigma2=[0.36, 4], weight=0.5, seed=seed).x


def heaviest_allocation(x):
    prior = {name: np.ravel(value)[0] for name, value in with_defaults(POINTS, x).to_dict().items()}
    return oracle.heaviest_allocation(x, prior)


@pytest.mark.parametrize("seed", range(6))
def test_no_allocation_outweighs_the_point_models_evidence(seed):
    x = tied(seed)
    assert evidence(POINTS, x, seed=1).log_evidence > heaviest_allocation(x)


def test_the_main_job_agrees_on_the_spike():
    result = compare_samplers(POINTS, tied(0), seed=1)
    assert result.verdict == "agree", result
    assert all(diagnosis.table["q95"]["sigma2[0]"] < 0.02 for diagnosis in result.diagnoses.values())


def test_a_search_that_misses_the_spike_is_found_out(monkeypatch):
    x, peaks = tied(0), modes.Landscape.peaks

    def broad_peaks(self, within, starts=None):
        return [peak for peak in peaks(self, 500.0, starts) if peak.state[state.LOG_VARIANCE].min() > -3][:1]

    model = with_defaults(POINTS, x)
    monkeypatch.setattr(modes.Landscape, "peaks", broad_peaks)
    result = compare_samplers(model, x, seed=1)
    assert result.verdict == "inconclusive"
    assert "were missed" in result.reason
    assert np.isnan(evidence(model, x, seed=1).log_evidence)
    assert not classification(model, x, None, 1).converged
    choice = choose(x, 2, model=model, seed=1)
    assert not choice.decided
    assert "were missed" in str(choice)


@given(
    size=st.integers(1, 3),
    known_weights=st.booleans(),
    variances=st.sampled_from(["known", "separate", "shared"]),
    seed=st.integers(0, 2**32),
)
def test_the_exact_evidence_lies_between_the_floor_and_the_ceiling(size, known_weights, variances, seed):
    rng = np.random.default_rng(seed)
    model, x = random_model(rng, size, known_weights, variances), rng.normal(0, 3, 7).round()
    problem = Problem.of(model := replace(model, rounding=0), x)
    exact = enumerate_posterior(model, x)
    draws = {name: values[0] for name, values in exact.sample(4000, chains=1, seed=seed).items()}
    ceiling = mass_ceiling(problem, draws, log_posterior(model, x, draws))
    # With one mean alone the ceiling is exact, but for its Monte Carlo error of about 0.02.
    assert evidence_floor(problem).log_mass < exact.log_evidence < ceiling + 0.1


def doubled_dof(original, model):
    doubled = None if model.variance_dof is None else 2 * model.array("variance_dof")
    return original(replace(model, variance_dof=doubled))


def sd_as_variance(original, model, states):
    parameters = original(model, states)
    return parameters | {"sigma2": np.sqrt(parameters["sigma2"])}


def one_point_lost(original, x, *step):
    return original(x[1:], *step)


def plant(monkeypatch, original, fault):
    """In every module that has imported the function."""
    # One that came to be imported under the fault would keep it for good.
    for late in ("guards", "main_job"):
        importlib.import_module(f"comparisons.analyses.mixture.{late}")
    for name, module in list(sys.modules.items()):
        ours = name.startswith(("ppl_mixture.", "handwritten.", "comparisons."))
        if ours and vars(module).get(original.__name__) is original:
            monkeypatch.setattr(module, original.__name__, lambda *given: fault(original, *given))


@pytest.mark.parametrize(
    ("original", "fault"),
    [
        (state.prior_of, doubled_dof),
        (state.to_parameters, sd_as_variance),
        (panels.build_panels, one_point_lost),
    ],
    ids=["prior", "parameters", "data"],
)
def test_a_fault_in_shared_code_is_never_agreed_on(monkeypatch, original, fault):
    plant(monkeypatch, original, fault)
    assert compare_samplers(Mixture(2), CLUSTERS, draws=4000, seed=1).verdict != "agree"
    assert compare_samplers(Mixture(2), CLUSTERS, seed=1).verdict != "agree"
    alike = compare({str(seed): metropolis(Mixture(2), CLUSTERS, draws=4000, seed=seed) for seed in (1, 2)})
    assert alike.verdict == "inconclusive"
    assert "pymc_model" in alike.reason


def test_a_fault_in_the_declaration_is_never_agreed_on(monkeypatch):
    def sharper_prior(original, model, x):
        return original(replace(model, variance_dof=300, variance_scale=150), x)

    plant(monkeypatch, declaration.pymc_model, sharper_prior)
    result = compare_samplers(Mixture(2), CLUSTERS, draws=2000, seed=1)
    assert result.verdict != "agree"
    # The draws themselves differ, and not only a guard's figures.
    assert result.differences["differs"].any()


def test_a_declaration_that_raises_stops_every_reference(monkeypatch):
    def broken(*_):
        raise ZeroDivisionError

    run = metropolis(Mixture(2), CLUSTERS, seed=1)
    plant(monkeypatch, declaration.pymc_model, broken)
    for job in (compare_samplers, twin_test, nuts, smc, lambda model, x: compare(run, model, data=x)):
        with pytest.raises(ZeroDivisionError):
            job(Mixture(2), CLUSTERS)


@pytest.mark.parametrize("observed", [CLUSTERS + 1, CLUSTERS[::3]], ids=["shifted", "some left out"])
def test_a_declaration_that_observes_other_data_stops_the_job(monkeypatch, observed):
    plant(monkeypatch, declaration.pymc_model, lambda original, model, _: original(model, observed))
    with pytest.raises(RuntimeError, match="observe the data"):
        compare_samplers(Mixture(2), CLUSTERS, draws=500, seed=1)


def test_a_fault_in_the_nodes_leaves_every_sampler_on_all_the_data(monkeypatch):
    def heavier_nodes(original, *given):
        data = original(*given)
        return data._replace(weights=1.5 * data.weights)

    plant(monkeypatch, compressing.compress, heavier_nodes)
    for sampler in (metropolis, nuts):
        record = record_of(sampler(Mixture(2), CLUSTERS, draws=100, seed=1))
        assert record["compression"]["nodes"] == len(CLUSTERS)


def test_the_output_says_who_sampled_the_reference():
    model = Mixture(2, variances=1, concentration=0.5)
    x = np.random.default_rng(1).normal(size=30)  # so that a component may be empty
    result = compare(metropolis(model, x, seed=1), model, data=x, seed=1)
    assert list(result.diagnoses)[-1] == "handwritten.smc"
    assert record_of(result.diagnoses["handwritten.smc"].run)["density"] == "pymc_model"
    assert any("own SMC, run on PyMC's density" in note for note in result.notes)


@pytest.mark.parametrize("error", [0.01, np.nan, -np.inf])
def test_a_run_that_fails_its_check_on_all_the_data_is_an_error(error):
    problem = Problem.of(Mixture(2), CLUSTERS)

    def check(_):
        return compression.Checked(problem.modes_by_name, np.zeros(1), np.full(1, error))

    for probes in (problem.modes_by_name, None):
        with pytest.raises(RuntimeError, match="even on all the data"):
            problem.guarded(lambda data: data, check, probes)


def test_faulty_compression_gives_way_to_all_the_data():
    problem = Problem.of(Mixture(2), CLUSTERS)

    def check(data):
        return compression.Checked(
            problem.modes_by_name, np.zeros(1), np.full(1, 1.0 if len(data.cut) else 1e-9)
        )

    _, record = problem.guarded(lambda data: data, check, problem.modes_by_name)
    assert record == {"nodes": len(CLUSTERS), "error": 1e-9}
