"""The Gaussian mixture and its prior, as a description that both sides read."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ppl_mixture.spec.observations import LARGEST, MAX_OBSERVATIONS, SMALLEST_SPREAD
from ppl_mixture.support.errors import InputError, whole_number
from ppl_mixture.support.labels import orders_by, reordered
from ppl_mixture.support.seeds import resolve_seed

# Up to here the kernels' workspaces fit on the stack, and their products of terms cannot overflow.
MAX_COMPONENTS = 50
# Below this, an empty component's variance overflows.
MIN_VARIANCE_DOF = 0.1
# Weights that miss a sum of one by less than this were typed to six digits, and are scaled to it.
_SUM_TOLERANCE = 1e-6
PER_COMPONENT = (
    "weights",
    "variances",
    "concentration",
    "prior_mean",
    "prior_precision",
    "variance_dof",
    "variance_scale",
)

type Setting = float | Sequence[float] | np.ndarray | None


class FoundStep(float):
    """A `rounding` that was found from the data, and that nobody asked for."""


class Simulation(NamedTuple):
    x: np.ndarray
    mu: np.ndarray
    sigma2: np.ndarray
    weight: np.ndarray
    allocation: np.ndarray


@dataclass(frozen=True)
class Mixture:
    """A mixture of normal distributions for one column: x ~ sum_k weight_k N(mu_k, sigma2_k).

    Each setting of the prior is a number, or one number per component. Priors left as None follow the
    data's units: see `with_defaults`.

    Parameters
    ----------
    components : int
        How many there are, from 1 to 50.
    weights : float or sequence, optional
        Known weights. By default they are unknown.
    variances : float or sequence, optional
        Known variances. By default they are unknown.
    concentration : float or sequence, optional
        weight ~ Dirichlet(concentration).
    prior_mean, prior_precision : float or sequence, optional
        mu ~ N(prior_mean, sigma2 / prior_precision) where the variances are unknown, and
        N(prior_mean, 1 / prior_precision) where they are known.
    variance_dof, variance_scale : float or sequence, optional
        sigma2 ~ InverseGamma(variance_dof / 2, variance_scale / 2).
    shared_variance : bool
        One unknown variance for all components.
    independent_means : bool
        mu ~ N(prior_mean, 1 / prior_precision) although the variances are unknown.
    rounding : float, optional
        The step h to which the data were rounded: a value x then has the likelihood
        P(x - h/2 < X < x + h/2) / h. With 0 the values are exact. By default it is found from the data.

    Returns
    -------
    Mixture
        A frozen description, which the samplers and `pymc_model` read.

    Examples
    --------
    >>> from ppl_mixture import Mixture
    >>> model = Mixture(2, weights=[0.7, 0.3], variances=1)
    >>> model.unknowns
    ['mu']
    >>> model.simulate(500, mu=[2.5, 0], seed=1).x.shape
    (500,)
    """

    components: int = 2
    weights: Setting = None
    variances: Setting = None
    concentration: Setting = None
    prior_mean: Setting = None
    prior_precision: Setting = None
    variance_dof: Setting = None
    variance_scale: Setting = None
    shared_variance: bool = False
    independent_means: bool = False
    rounding: float | None = None

    def __post_init__(self) -> None:
        components = whole_number("components", self.components, 1, MAX_COMPONENTS)
        object.__setattr__(self, "components", components)
        for name in PER_COMPONENT:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(per_component(name, value, components).tolist()))
        if not isinstance(self.rounding, FoundStep | None):
            object.__setattr__(self, "rounding", _checked_step(self.rounding))
        self._check_consistency()

    def _check_consistency(self) -> None:
        for name in ("shared_variance", "independent_means"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}.")
        unused = {
            "weights": ["concentration"],
            "variances": ["variance_dof", "variance_scale", "shared_variance"],
        }
        for known, priors in unused.items():
            for name in priors:
                if getattr(self, known) is not None and getattr(self, name):
                    raise InputError(f"{name} has no use when {known} are known. Leave out one of the two.")
        if self.variance_dof is not None and (dof := self.array("variance_dof").min()) < MIN_VARIANCE_DOF:
            raise InputError(
                f"variance_dof must be at least {MIN_VARIANCE_DOF}, not {dof:g}: "
                "below that, an empty component's variance overflows."
            )
        for name in ("variance_dof", "variance_scale"):
            if self.shared_variance and len(set(getattr(self, name) or [])) > 1:
                raise InputError(f"A shared variance takes one {name}, not {list(getattr(self, name))}.")

    def array(self, setting: str) -> np.ndarray:
        """A setting that is not None, with one entry per component."""
        return np.array(getattr(self, setting), dtype=float)

    @property
    def unknown_weights(self) -> bool:
        return self.weights is None and self.components > 1

    @property
    def unknown_variances(self) -> bool:
        return self.variances is None

    @property
    def conjugate(self) -> bool:
        """Does the prior variance of a mean scale with its component's unknown variance?"""
        return self.unknown_variances and not self.independent_means

    @property
    def step(self) -> float:
        """The step of the rounding, which is 0 until one is given or found."""
        return float(self.rounding or 0.0)

    @property
    def rounded(self) -> bool:
        return self.step > 0

    @property
    def rounding_is_given(self) -> bool:
        return not isinstance(self.rounding, FoundStep | None)

    def for_own_sampler(self) -> "Mixture":
        """The model that a user's sampler is held to: its data are exact, unless `rounding` was given."""
        return self if self.rounding_is_given else replace(self, rounding=0.0)

    @property
    def unknowns(self) -> list[str]:
        return ["mu"] + ["sigma2"] * self.unknown_variances + ["weight"] * self.unknown_weights

    @property
    def component_unknowns(self) -> list[str]:
        """The unknowns that have one entry per component, and so move when labels do."""
        return [name for name in self.unknowns if not (name == "sigma2" and self.shared_variance)]

    @property
    def missing_priors(self) -> list[str]:
        """The settings that the data must still supply."""
        needed = ["prior_mean", "prior_precision"]
        needed += ["variance_dof", "variance_scale"] * self.unknown_variances
        needed += ["concentration"] * self.unknown_weights
        return [name for name in needed if getattr(self, name) is None]

    def kinds(self, settings: Sequence[str] = PER_COMPONENT) -> np.ndarray:
        """A number per component, equal where the components' settings are."""
        given = [getattr(self, name) for name in settings if getattr(self, name) is not None]
        rows = [tuple(values[k] for values in given) for k in range(self.components)]
        return np.array([rows.index(row) for row in rows])

    @property
    def exchangeable(self) -> bool:
        """Do all labellings of the components have the same posterior density?"""
        return not self.kinds().any()

    def in_full(self, draws: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        """`mu`, `sigma2` and `weight`, each shaped (..., component): known and shared ones too."""
        unknowns, own = self.unknowns, self.component_unknowns
        if missing := [name for name in unknowns if name not in draws]:
            raise InputError(f"This model needs {' and '.join(missing)}, which {list(draws)} lack.")
        full = {name: np.asarray(draws[name], dtype=float) for name in unknowns}
        shape = (*full["mu"].shape[:-1], self.components)
        for name, values in full.items():
            if values.shape != (expected := shape if name in own else shape[:-1]):
                raise InputError(f"{name} has shape {values.shape}, but this model needs {expected}.")
        if "sigma2" not in own:
            full["sigma2"] = np.full(shape, self.variances or full["sigma2"][..., None])
        return full if "weight" in own else full | {"weight": np.full(shape, self.weights or 1.0)}

    def ordered(self, draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """One set of parameters, or draws of them, with each set of like components ordered by mean."""
        return reordered(draws, self.component_unknowns, orders_by(draws["mu"], self.kinds()))

    def rescaled(self, centre: float, scale: float) -> "Mixture":
        """The same model for the data (x - centre) / scale."""
        factors = {"variances": scale**-2, "variance_scale": scale**-2}
        factors["prior_precision"] = 1.0 if self.conjugate else scale**2
        changes: dict[str, Any] = {
            name: self.array(name) * factor for name, factor in factors.items() if getattr(self, name)
        }
        if self.prior_mean is not None:
            changes["prior_mean"] = (self.array("prior_mean") - centre) / scale
        if self.rounded:
            changes["rounding"] = self.step / scale
        return replace(self, **changes)

    def simulate(
        self,
        n: int,
        *,
        mu: ArrayLike | None = None,
        sigma2: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        seed: int | None = None,
    ) -> Simulation:
        """Draw `n` observations. Parameters that are neither given nor known come from the prior.

        A model with a `rounding` gives whole multiples of it.
        """
        n = whole_number("n", n, 1, MAX_OBSERVATIONS)
        rng = np.random.default_rng(resolve_seed(seed))
        size = self.components

        def prior(setting: str, parameter: str) -> np.ndarray:
            if getattr(self, setting) is None:
                raise InputError(f"To simulate, give {parameter}=..., or give the model its {setting}.")
            return self.array(setting)

        if weight is None and self.weights is None:
            weight = rng.dirichlet(np.full(size, self.concentration or 1.0))
        else:
            weight = per_component("weight", self.weights if weight is None else weight, size)
        if sigma2 is None and self.variances is None:
            sigma2 = prior("variance_scale", "sigma2") / rng.chisquare(prior("variance_dof", "sigma2"))
            sigma2 = np.full(size, sigma2[0]) if self.shared_variance else sigma2
        else:
            sigma2 = per_component("sigma2", self.variances if sigma2 is None else sigma2, size)
        if mu is None:
            spread = (sigma2 if self.conjugate else 1.0) / prior("prior_precision", "mu")
            mu = rng.normal(prior("prior_mean", "mu"), np.sqrt(spread))
        else:
            mu = per_component("mu", mu, size)
        z = rng.choice(size, size=n, p=weight)
        x = rng.normal(mu[z], np.sqrt(sigma2[z]))
        return Simulation(self.step * np.round(x / self.step) if self.rounded else x, mu, sigma2, weight, z)

    def to_dict(self) -> dict[str, Any]:
        """The settings that are given; `Mixture(**settings)` is this model again."""
        settings = {name: value for name, value in asdict(self).items() if value}
        return settings | ({} if self.rounding is None else {"rounding": self.step})

    def describe(self, components: str | None = None) -> list[str]:
        """The model and its prior, a line per part. `components` is a name to show for their number."""

        def show(setting: str, factor: float = 1.0, power: int = 1) -> str:
            if getattr(self, setting) is None:
                return f"<{setting} from the data>"
            # Means keep more digits, since data may sit far from zero.
            digits = 7 if setting == "prior_mean" else 4
            values = [f"{factor * value**power:.{digits}g}" for value in self.array(setting)]
            return values[0] if len(set(values)) == 1 else f"[{', '.join(values)}]"

        mean_variance = show("prior_precision", power=-1) + (" * sigma2" if self.conjugate else "")
        rounding = f", rounded to steps of {self.step:.6g}" if self.rounded else ""
        lines = [
            f"x ~ mixture of {components or self.components} Normal(mu, variance sigma2){rounding}",
            f"mu ~ Normal({show('prior_mean')}, variance {mean_variance})",
        ]
        if self.unknown_variances:
            shared = ", shared by all components" if self.shared_variance else ""
            lines.append(
                f"sigma2 ~ InverseGamma({show('variance_dof', 0.5)}, {show('variance_scale', 0.5)}){shared}"
            )
        else:
            lines.append(f"sigma2 = {show('variances')}")
        if self.unknown_weights:
            lines.append(f"weight ~ Dirichlet({show('concentration')})")
        elif self.components > 1:
            lines.append(f"weight = {show('weights')}")
        return lines


def recorded_mixture(record: Mapping[str, Any]) -> Mixture | None:
    """The mixture that a run's record names, if it names one."""
    return Mixture(**record["mixture"]) if "mixture" in record else None


def _checked_step(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(
            f"rounding must be one number: the data's step, or 0 if they are exact. Got {value!r}."
        )
    step = float(value)
    if step != 0 and not SMALLEST_SPREAD**2 <= step <= LARGEST:
        raise InputError(f"rounding must be 0, or a positive step of at most {LARGEST:g}, not {step:g}.")
    return step


def per_component(name: str, value: Any, components: int) -> np.ndarray:
    """Check a setting or parameter, and give it one entry per component."""
    try:
        values = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be a number or a list of numbers, not {value!r}.") from None
    if values.ndim > 1 or (values.ndim == 1 and len(values) != components):
        raise InputError(
            f"{name} is {values.tolist()}, but the model has {components} components. "
            f"Give one number, or a list of {components}."
        )
    if not (np.abs(values) <= LARGEST**2).all():
        raise InputError(f"{name} must be finite and within {LARGEST**2:g} of zero, not {values.tolist()}.")
    if name not in ("mu", "prior_mean") and not (values >= SMALLEST_SPREAD**2).all():
        raise InputError(f"{name} must be positive (at least {SMALLEST_SPREAD**2:g}), not {values.tolist()}.")
    values = np.broadcast_to(values, components).copy()
    if name in ("weight", "weights"):
        total = values.sum()
        if abs(total - 1) > _SUM_TOLERANCE:
            raise InputError(f"{name} must sum to 1, but {values.tolist()} sum to {total:.7g}.")
        # Left alone when only rounding is amiss, so that a stored model reads back equal.
        values = values if abs(total - 1) < MAX_COMPONENTS * np.spacing(1.0) else values / total
    return values
