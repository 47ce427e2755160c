"""The declaration's log density again, for weighted data and for many parameter sets at once.

Every number enters as `pm.Data`, so that one compilation serves all data and priors of a kind.
"""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ppl_mixture.prepare.defaults import moments
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.prepare.state import LOG_VARIANCE, MEAN
from ppl_mixture.reference.mixture.rounded_normal import interval_logp
from ppl_mixture.spec.mixture import PER_COMPONENT, Mixture

type Tensor = Any


class Kind(NamedTuple):
    """All of a mixture that shapes its graph."""

    components: int
    unknown_weights: bool
    unknown_variances: bool
    shared_variance: bool
    conjugate: bool
    rounded: bool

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
            "settings": np.array([*settings, [model.step] * model.components]),
            "points": np.array([(nodes - self.centre) / self.scale, counts]),
        }


class Joint:
    """Make one inside a `pm.Model`. Parameters have components on their last axis, and any axes before it."""

    def __init__(self, kind: Kind) -> None:
        self.kind, size = kind, kind.components
        shape = len(PER_COMPONENT) + 1, size
        settings, points = (
            pt.specify_shape(pm.Data("settings", np.ones(shape)), shape),
            pm.Data("points", np.ones((2, 2))),
        )
        self.setting = {name: settings[row] for row, name in enumerate(PER_COMPONENT)}
        self.step = settings[-1, 0]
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
        normal = self.nodes, mu[..., None], pt.sqrt(sigma2)[..., None]
        of_points = interval_logp(*normal, self.step) if self.kind.rounded else pm.Normal.logp(*normal)
        terms = pt.log(weight)[..., None] + of_points
        return (self.counts * pt.logsumexp(terms, axis=-2)).sum(axis=-1)
