"""Our own transitions pass `validate`, and fail it when they are given another prior than the model's."""

from dataclasses import replace

import pytest

from comparisons import validate
from handwritten.mixture.transitions import gibbs_step, label_step, metropolis_step, tempering_step
from ppl_mixture import Mixture
from ppl_mixture.support.errors import InputError
from tests.comparisons.validation.small_models import passes

# Priors that differ by component, so that the label move has work to do.
MEANS = {"prior_mean": [-0.5, 0.7], "prior_precision": [0.3, 0.6]}
VARIANCES = {"variance_dof": 6, "variance_scale": 4}
MODELS = {
    "means": Mixture(2, weights=[0.3, 0.7], variances=[1, 0.5], **MEANS),
    "weights": Mixture(2, variances=[1, 0.5], concentration=[2, 1], **MEANS),
    "everything": Mixture(2, concentration=[2, 1], variance_dof=[6, 8], variance_scale=4, **MEANS),
    "shared variance": Mixture(
        3, prior_mean=[-1, 0, 1], prior_precision=1, shared_variance=True, **VARIANCES
    ),
    "independent means": Mixture(2, weights=[0.4, 0.6], independent_means=True, **MEANS, **VARIANCES),
}


def with_labels(model, labels_model=None):
    return {"sweep": gibbs_step(model), "labels": label_step(labels_model or model, jump=True)}


def walk(model):
    return metropolis_step(model, iterations=100, proposal_variance=0.5)


# Every data set needs its own EM fit and tuning, so all but the sweep get a short run.
SHORT = {"max_transitions": 2_900, "tolerance": 0.45, "seed": 1}


@pytest.mark.parametrize("name", MODELS)
def test_gibbs(name):
    passes(MODELS[name], gibbs_step(MODELS[name]), max_transitions=16_000, seed=1)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("transition", [with_labels, metropolis_step])
def test_the_label_move_and_metropolis(name, transition):
    passes(MODELS[name], transition(MODELS[name]), **SHORT)


@pytest.mark.parametrize("transition", [walk, tempering_step])
def test_the_plain_walk_and_tempering(transition):
    passes(MODELS["means"], transition(MODELS["means"]), **SHORT)


@pytest.mark.parametrize("transition", [gibbs_step, metropolis_step, walk, tempering_step])
def test_another_prior_fails(transition):
    other = replace(MODELS["means"], prior_mean=[2, 3])
    assert validate(MODELS["means"], transition(other), **SHORT).verdict == "disagree"


def test_a_label_move_with_another_prior_is_named():
    model = MODELS["means"]
    result = validate(model, with_labels(model, replace(model, prior_mean=[2, -2])), **SHORT)
    assert (result.verdict, result.block) == ("disagree", "labels")


def test_a_transition_needs_the_whole_prior():
    with pytest.raises(InputError, match="with_defaults"):
        gibbs_step(Mixture(2))
