"""The private parts of nutpie, PyTensor and PyMC that the references use are as they were."""

import inspect
import re

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from nutpie.compile_pymc import CompiledPyMCModel

from ppl_mixture.reference.machine_code import address_of, without_gil
from ppl_mixture.reference.nutpie_sampling import NutpieModel


def test_nutpies_compiled_model_has_the_fields_that_we_fill():
    filled = re.findall(r"^ {12}(\w+)=", inspect.getsource(NutpieModel.starting_at), re.MULTILINE)
    # A TypeError here names the field that has come or gone: adapt nutpie_sampling.py.
    inspect.signature(CompiledPyMCModel).bind(**dict.fromkeys(filled))


def test_pytensor_still_offers_its_machine_code():
    first, second = pt.dvectors(2)
    function = pytensor.function([first, second], [first + second], mode="NUMBA")
    assert hasattr(function.vm, "jit_fn"), "Adapt machine_code.py."
    assert address_of(function) > 0
    assert without_gil(function)(np.ones(2), np.ones(2))[0].tolist() == [2, 2]


def test_pm_metropolis_still_has_the_switch_for_moving_all_elements_at_once():
    with pm.Model():
        step = pm.Metropolis([pm.Normal("x", shape=2)], compile_kwargs={"mode": "FAST_COMPILE"})
    used = {"elemwise_update", "enum_dims", "accept_rate_iter", "accepted_iter", "accepted_sum"}
    assert used <= vars(step).keys(), "Adapt random_walk_fit.py."
