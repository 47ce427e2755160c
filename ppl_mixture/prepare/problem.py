"""A mixture with its data: the prior filled in, the modes found, and the starts chosen."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ppl_mixture.prepare.compression import CHECKED_DRAWS, Checked, Compressed, draws_to_check, run_guarded
from ppl_mixture.prepare.defaults import fill_priors, moments, with_rounding
from ppl_mixture.prepare.modes import Landscape
from ppl_mixture.prepare.panels import Panels, build_panels
from ppl_mixture.prepare.refinement import FinerRows, finer_rows
from ppl_mixture.prepare.state import (
    LOG_VARIANCE,
    LOG_WEIGHT,
    MEAN,
    Prior,
    prior_of,
    to_parameters,
    to_states,
)
from ppl_mixture.spec.mixture import Mixture, per_component
from ppl_mixture.spec.observations import as_observations
from ppl_mixture.support.compiling import inlined
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.run_size import RunSize
from ppl_mixture.support.trees import to_tree

type Start = Mapping[str, ArrayLike] | ArrayLike

# Modes whose rough mass is within these many nats of the largest are kept, and are started from.
_KEPT_WITHIN, _STARTED_WITHIN = 14.0, 4.0


@inlined()
def natural_scale(state: np.ndarray, row: int, k: int, prior: Prior, n: float) -> float:
    """Roughly the posterior sd of state[row, k], were the `n` allocations known. Zero for what is known."""
    part, weight = prior.components[k], math.exp(state[LOG_WEIGHT, k])
    if row == MEAN:
        precision = math.exp(-state[LOG_VARIANCE, k])
        return 1 / math.sqrt(n * weight * precision + part.lam * (precision if prior.conjugate else 1.0))
    if row == LOG_VARIANCE:
        count = n if prior.shared_variance else n * weight
        return math.sqrt(2 / (count + part.nu)) if prior.free_variances else 0.0
    return 1 / math.sqrt(n * weight + min(part.gamma, part.gamma**2)) if prior.unknown_weights else 0.0


@dataclass(frozen=True, eq=False)
class Problem:
    model: Mixture
    x: np.ndarray
    panels: Panels
    prior: Prior

    @classmethod
    def of(cls, model: Mixture, data: ArrayLike) -> "Problem":
        """A problem may stand for its own data, so that several samplers share one copy and one search."""
        if isinstance(data, Problem) and data.model == model:
            return data
        x = as_observations(data)
        model = with_rounding(model, x)
        panels = build_panels(x, model.step)
        model = fill_priors(model, x, panels)
        return cls(model, x, panels, prior_of(model))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.x, dtype, copy=copy)

    def scales(self, state: np.ndarray, power: float = 1.0) -> np.ndarray:
        n, columns = float(power * len(self.x)), range(self.model.components)
        return np.array([[natural_scale(state, row, k, self.prior, n) for k in columns] for row in range(3)])

    def log_jacobians(self, states: np.ndarray) -> np.ndarray:
        """What makes a density of variances and weights one of their logs, for states (..., 3, component)."""
        of_variances = states[..., LOG_VARIANCE, : self.prior.free_variances].sum(axis=-1)
        return np.asarray(of_variances + self.model.unknown_weights * states[..., LOG_WEIGHT, :].sum(axis=-1))

    @cached_property
    def _modes_by_mass(self) -> tuple[np.ndarray, np.ndarray]:
        peaks = Landscape(self.model, self.panels, "unconstrained").peaks(within=_KEPT_WITHIN + 6)
        volumes = [np.log(scales[scales > 0]).sum() for scales in (self.scales(peak.state) for peak in peaks)]
        masses = np.array([peak.height for peak in peaks]) + volumes
        order = np.argsort(-masses)
        order = order[masses[order] >= masses.max() - _KEPT_WITHIN]
        return np.array([peaks[i].state for i in order]), masses[order]

    @property
    def modes(self) -> np.ndarray:
        """The posterior's modes as states, heaviest first."""
        return self._modes_by_mass[0]

    def modes_and_traps(self, starts: np.ndarray) -> np.ndarray:
        """The modes, and any of no mass that would hold a chain started at one of `starts`."""
        landscape = Landscape(self.model, self.panels, "unconstrained")
        peaks = landscape.peaks_from(np.concatenate([self.modes, np.unique(starts, axis=0)]))
        return np.array([peak.state for peak in peaks])

    def scatter(self, states: np.ndarray, rng: np.random.Generator, spread: float = 2.0) -> np.ndarray:
        """Move each state by about `spread` posterior standard deviations."""
        # An empty component's scales can be vast; on the log scale, a step of one is dispersed enough.
        limits = np.array([np.inf, 1.0, 1.0])[:, None]
        steps = np.minimum([spread * self.scales(state) for state in states], limits)
        moved: np.ndarray = states + steps * rng.standard_normal(states.shape)
        if self.model.shared_variance:
            moved[:, LOG_VARIANCE] = moved[:, LOG_VARIANCE, :1]
        if self.model.unknown_weights:
            moved[:, LOG_WEIGHT] -= np.logaddexp.reduce(moved[:, LOG_WEIGHT], axis=1, keepdims=True)
        return moved

    def probes(self, centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """States that stand for where a run will go, to compress the data for."""
        return np.concatenate([centres, self.scatter(np.repeat(centres, 3, axis=0), rng)])

    def starts(self, chains: int, rng: np.random.Generator, chosen: Start | None = None) -> np.ndarray:
        """A state per chain: the user's, or dispersed over the modes that matter, so R-hat can see them."""
        if chosen is not None:
            return start_states(self.model, self.panels, chosen, chains)
        modes, masses = self._modes_by_mass
        heavy = modes[masses >= masses[0] - _STARTED_WITHIN]
        return self.scatter(heavy[np.arange(chains) % len(heavy)], rng)

    # By name. These are all that the PyMC side needs, so it never meets a state.

    @property
    def modes_by_name(self) -> dict[str, np.ndarray]:
        """The posterior's modes, heaviest first: each unknown, shaped (mode, ...)."""
        return to_parameters(self.model, self.modes)

    def starts_by_name(
        self, chains: int, rng: np.random.Generator, chosen: Start | None = None
    ) -> dict[str, np.ndarray]:
        """`starts`, as each unknown shaped (chain, ...)."""
        return to_parameters(self.model, self.starts(chains, rng, chosen))

    def draws_to_check(self, draws: Mapping[str, np.ndarray], count: int = CHECKED_DRAWS) -> np.ndarray:
        """Indices of `draws` shaped (draw, ...): `count` evenly spaced, and the extreme ones."""
        return draws_to_check(to_states(self.model, draws), count)

    def guarded[Run](
        self,
        run: Callable[[Compressed], Run],
        check: Callable[[Run], Checked],
        rng: np.random.Generator,
        compress: bool = True,
        near: Mapping[str, np.ndarray] | None = None,
    ) -> tuple[Run, dict[str, float]]:
        """`run_guarded`, on data that suit the modes, or the draws `near`. A `Checked` may be by name."""

        def in_states(result: Run) -> Checked:
            checked = check(result)
            named = isinstance(checked.states, Mapping)
            return checked._replace(states=to_states(self.model, checked.states)) if named else checked

        if near is not None:
            return run_guarded(self.panels, to_states(self.model, near), run, in_states)
        return run_guarded(self.panels, self.probes(self.modes, rng) if compress else None, run, in_states)

    def finer_rows(self, data: Compressed, draws: Mapping[str, np.ndarray]) -> Iterator[FinerRows]:
        """What the `draws` that are too narrow for the `data` must add to them."""
        return finer_rows(data, to_states(self.model, draws))

    def tree_of(
        self, draws: Mapping[str, np.ndarray], stats: Mapping[str, np.ndarray], size: RunSize, **record: Any
    ) -> xr.DataTree:
        """A run's unknowns, shaped (chain, draw, ...), as the samplers return them. See `Mixture.ordered`."""
        record["settings"] = asdict(size) | record.get("settings", {})
        return to_tree(
            draws,
            stats=stats,
            observed={"x": self.x},
            dims={name: ["component"] for name in self.model.component_unknowns},
            record=record | {"mixture": self.model.to_dict()},
        )

    def describe_start(self, chosen: Start | None, starts: np.ndarray) -> dict[str, Any] | None:
        """A user's start, for the run's record."""
        if chosen is None:
            return None
        return {name: values.tolist() for name, values in to_parameters(self.model, starts).items()}

    def to_tree(
        self, states: np.ndarray, stats: Mapping[str, np.ndarray], size: RunSize, **record: Any
    ) -> xr.DataTree:
        """A run's states, shaped (chain, draw, 3, components), as the samplers return them."""
        return self.tree_of(to_parameters(self.model, states), stats, size, **record)


def start_states(model: Mixture, panels: Panels, chosen: Start, chains: int) -> np.ndarray:
    """Read a user's start: the means, or a dict of `mu`, `sigma2` and `weight`; for all chains or for
    each.
    """
    given = dict(chosen) if isinstance(chosen, Mapping) else {"mu": chosen}
    if "mu" not in given or not set(given) <= set(model.unknowns):
        raise InputError(
            f"start must give mu, and only unknowns {model.unknowns}, but it gives {list(given)}."
        )
    size = model.components
    fallback = {"sigma2": (moments(panels)[1] or 1.0) / size**2, "weight": 1 / size}
    parameters = {}
    for name in model.unknowns:
        value: Any = given.get(name, fallback.get(name))
        shared = name not in model.component_unknowns
        rows = list(value) if np.ndim(np.array(value, dtype=object)) == 2 - shared else [value] * chains
        if len(rows) != chains:
            raise InputError(f"start gives {name} for {len(rows)} chains, but the run has {chains}.")
        checked = np.array([per_component(name, row, size) for row in rows])
        parameters[name] = checked[:, 0] if shared else checked
    return to_states(model, parameters)
