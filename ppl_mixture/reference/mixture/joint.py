"""The declaration's log density again, for weighted data and for many parameter sets at once.

Every number enters as `pm.Data`, so that one compilation serves all data and priors of a kind.
"""

import threading
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import Mode

from ppl_mixture.prepare.compression import Checked, draws_to_check
from ppl_mixture.prepare.defaults import moments
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN
from ppl_mixture.spec.mixture import PER_COMPONENT, Mixture

type Tensor = Any

_CHUNK = 16_384
_ONE_AT_A_TIME = threading.Lock()


class Kind(NamedTuple):
    """All of a mixture that shapes its graph."""

    components: int
    unknown_weights: bool
    unknown_variances: bool
    shared_variance: bool
    conjugate: bool

    @classmethod
    def of(cls, model: Mixture) -> "Kind":
        return cls(*(getattr(model, name) for name in cls._fields))


class Units(NamedTuple):
    """PyMC samples (x - centre) / scale, since its tuning assumes numbers of ordinary size."""

    centre: float
    scale: float

    @classmethod
    def of(cls, problem: Problem) -> "Units":
        mean, variance = moments(problem.panels)
        return cls(mean, float(np.sqrt(variance)) or 1.0)

    def standardise(self, states: np.ndarray) -> np.ndarray:
        states = states.copy()
        states[..., MEAN, :] = (states[..., MEAN, :] - self.centre) / self.scale
        states[..., LOG_VARIANCE, :] -= 2 * np.log(self.scale)
        return states

    def restore(self, states: np.ndarray) -> np.ndarray:
        states = states.copy()
        states[..., MEAN, :] = self.centre + states[..., MEAN, :] * self.scale
        states[..., LOG_VARIANCE, :] += 2 * np.log(self.scale)
        return states

    def log_density_change(self, problem: Problem) -> float:
        """What to add to a log posterior in these units to have it in the data's."""
        lengths = len(problem.x) + problem.model.components + 2 * problem.prior.free_variances
        return float(-lengths * np.log(self.scale))

    def data(self, model: Mixture, nodes: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        """The values for a `Joint`'s `pm.Data`."""
        model = model.rescaled(self.centre, self.scale)
        settings = [getattr(model, name) or [1.0] * model.components for name in PER_COMPONENT]
        return {
            "settings": np.array(settings),
            "points": np.array([(nodes - self.centre) / self.scale, counts]),
        }


class Joint:
    """Make one inside a `pm.Model`. Parameters have components on their last axis, and any axes before it."""

    def __init__(self, kind: Kind) -> None:
        self.kind, size = kind, kind.components
        shape = len(PER_COMPONENT), size
        settings, points = (
            pt.specify_shape(pm.Data("settings", np.ones(shape)), shape),
            pm.Data("points", np.ones((2, 2))),
        )
        self.setting = {name: settings[row] for row, name in enumerate(PER_COMPONENT)}
        self.nodes, self.counts = points[0], points[1]

    def log_prior(self, mu: Tensor, sigma2: Tensor = None, weight: Tensor = None) -> Tensor:
        """A shared variance has one entry on its last axis."""
        kind, setting = self.kind, self.setting
        precision = setting["prior_precision"] / (sigma2 if kind.conjugate else 1.0)
        total = pm.Normal.logp(mu, setting["prior_mean"], precision**-0.5).sum(axis=-1)
        if kind.unknown_variances:
            used = slice(1 if kind.shared_variance else None)
            shape, scale = setting["variance_dof"][used] / 2, setting["variance_scale"][used] / 2
            total += pm.InverseGamma.logp(sigma2, shape, scale).sum(axis=-1)
        if kind.unknown_weights:
            total += pm.Dirichlet.logp(weight, setting["concentration"])
        return total

    def log_likelihood(self, mu: Tensor, sigma2: Tensor = None, weight: Tensor = None) -> Tensor:
        sigma2 = sigma2 if self.kind.unknown_variances else self.setting["variances"]
        weight = weight if self.kind.unknown_weights else self.setting["weights"]
        terms = pt.log(weight)[..., None] + pm.Normal.logp(
            self.nodes, mu[..., None], pt.sqrt(sigma2)[..., None]
        )
        return (self.counts * pt.logsumexp(terms, axis=-2)).sum(axis=-1)


@cache
def _density_functions(kind: Kind) -> tuple[pm.Model, Any, Any]:
    with pm.Model(check_bounds=False) as holder:
        joint = Joint(kind)
        unknowns = {name: pt.dvector(name) for name in ("mu", "weight")}
        unknowns["sigma2"] = pt.tensor("sigma2", shape=(1 if kind.shared_variance else None,))
        # Evaluated through NumPy: a few calls on long arrays do not repay a compilation.
        functions = [
            pytensor.function(
                list(unknowns.values()), part(**unknowns), mode=Mode("py", None), on_unused_input="ignore"
            )
            for part in (joint.log_prior, joint.log_likelihood)
        ]
    return holder, *functions


def check_against_all_data(problem: Problem, states: np.ndarray, lp: np.ndarray) -> Checked:
    """Evaluate PyMC's own density on all the data, at some draws whose `lp` came from compressed data."""
    model, units, (values, counts) = problem.model, Units.of(problem), problem.panels[:2]
    states = states.reshape(-1, 3, model.components)
    chosen = draws_to_check(states)
    free_variances = 1 if model.shared_variance else None
    points = [
        (state[MEAN], np.exp(state[LOG_WEIGHT]), np.exp(state[LOG_VARIANCE, :free_variances]))
        for state in units.standardise(states[chosen])
    ]
    holder, log_prior, log_likelihood = _density_functions(Kind.of(model))
    exact = np.full(len(points), units.log_density_change(problem))
    with _ONE_AT_A_TIME, np.errstate(all="ignore"):
        for start in range(0, len(values), _CHUNK):
            pm.set_data(
                units.data(model, values[start : start + _CHUNK], counts[start : start + _CHUNK]), holder
            )
            exact += [log_likelihood(*point) for point in points]
        exact += [log_prior(*point) for point in points]
    return Checked(states[chosen], lp.ravel()[chosen], exact)
