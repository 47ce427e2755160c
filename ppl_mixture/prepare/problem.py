"""A mixture with its data: the prior filled in, the modes and starts found, and the data compressed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ppl_mixture.prepare import compression
from ppl_mixture.prepare.compression import Checked, Compressed, Draws, FinerRows
from ppl_mixture.prepare.normal import compressing
from ppl_mixture.prepare.normal.modes import Landscape
from ppl_mixture.prepare.normal.priors import fill_priors
from ppl_mixture.prepare.normal.state import (
    LARGEST_SDS,
    Prior,
    natural_scale,
    perturbed,
    prior_of,
    to_parameters,
    to_states,
)
from ppl_mixture.prepare.panels import Panels, build_panels, moments
from ppl_mixture.prepare.rounding import find_step
from ppl_mixture.spec.mixture import FoundStep, Mixture
from ppl_mixture.spec.observations import as_observations
from ppl_mixture.spec.start import Start, read_start
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.run_size import RunSize
from ppl_mixture.support.trees import to_tree

# Modes whose rough mass is within these many nats of the largest are kept, and are started from.
_KEPT_WITHIN, _STARTED_WITHIN = 14.0, 4.0
# In nats: a broad mode may be this much lower than a narrow one of the same mass.
_VOLUMES = 6.0
# Starts lie about so many posterior sds from a mode, so that R-hat can see a chain that does not mix.
_SPREAD = 2.0
# So many such points around each mode stand for where a run will go. The run's check covers the rest.
_PROBES = 3


@dataclass(frozen=True, eq=False)
class Problem:
    """The hand-written side takes modes and starts as its family's states. All others take them by name."""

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
        """Roughly the posterior sd of each entry of a state, with the likelihood to a `power`."""
        n, columns = float(power * len(self.x)), range(self.model.components)
        return np.array([[natural_scale(state, row, k, self.prior, n) for k in columns] for row in range(3)])

    @cached_property
    def _modes_by_mass(self) -> tuple[np.ndarray, np.ndarray]:
        peaks = Landscape(self.model, self.panels, "unconstrained").peaks(within=_KEPT_WITHIN + _VOLUMES)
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

    def _scatter(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sds = np.minimum([_SPREAD * self.scales(state) for state in states], LARGEST_SDS)
        return perturbed(states, sds, self.prior, rng)

    def starts(
        self,
        chains: int,
        rng: np.random.Generator,
        chosen: Start | None = None,
        most_modes: int | None = None,
    ) -> np.ndarray:
        """A state per chain: the user's, or dispersed over the modes that matter, so R-hat can see them."""
        if chosen is not None:
            return to_states(self.model, read_start(self.model, chosen, chains, moments(self.panels)[1]))
        modes, masses = self._modes_by_mass
        heavy = modes[masses >= masses[0] - _STARTED_WITHIN][:most_modes]
        return self._scatter(heavy[np.arange(chains) % len(heavy)], rng)

    @property
    def modes_by_name(self) -> dict[str, np.ndarray]:
        """`modes`, as each unknown shaped (mode, ...)."""
        return to_parameters(self.model, self.modes)

    def starts_by_name(
        self,
        chains: int,
        rng: np.random.Generator,
        chosen: Start | None = None,
        most_modes: int | None = None,
    ) -> dict[str, np.ndarray]:
        """`starts`, as each unknown shaped (chain, ...)."""
        return to_parameters(self.model, self.starts(chains, rng, chosen, most_modes))

    def probes(self, rng: np.random.Generator, centres: np.ndarray | None = None) -> Draws:
        """Draws that stand for where a run will go: around the modes, or around the states `centres`."""
        centres = self.modes if centres is None else centres
        around = self._scatter(np.repeat(centres, _PROBES, axis=0), rng)
        return to_parameters(self.model, np.concatenate([centres, around]))

    def compressed(self, near: Draws, panel_error: float = compression.PANEL_ERRORS[0]) -> Compressed:
        """The fewest nodes that are accurate at the draws `near`."""
        return compressing.compress(self.panels, to_states(self.model, near), panel_error)

    def finer_rows(self, data: Compressed, draws: Draws) -> Iterator[FinerRows]:
        """What the `draws` that are too narrow for the `data` must add to them."""
        return compressing.finer_rows(data, to_states(self.model, draws))

    def draws_to_check(self, draws: Draws, count: int = compression.CHECKED_DRAWS) -> np.ndarray:
        """Indices of `draws` shaped (draw, ...): `count` evenly spaced, and the extreme ones."""
        return compressing.draws_to_check(to_states(self.model, draws), count)

    def guarded[Run](
        self, run: Callable[[Compressed], Run], check: Callable[[Run], Checked], near: Draws | None
    ) -> tuple[Run, dict[str, float]]:
        """Run on data compressed to suit the draws `near` (None: on all the data), until the check passes.

        Also returns the number of nodes and the largest error found, for the run's record.
        Raises DensityMismatch if the check fails on all the data too.
        """
        for panel_error in compression.PANEL_ERRORS:
            if near is None or not len((data := self.compressed(near, panel_error)).cut):
                break
            result = run(data)
            if (checked := check(result)).passed:
                return result, {"nodes": len(data.nodes), "error": checked.error}
            near = {name: np.concatenate([near[name], checked.draws[name]]) for name in self.model.unknowns}
        result = run(compression.uncompressed(self.panels))
        if not (checked := check(result)).passed:
            raise compression.DensityMismatch(
                f"a run's log density is off by {checked.error:.3g} from the model's, even on all the data, "
                "which is a fault in ppl-mixture"
            )
        return result, {"nodes": len(self.panels.values), "error": checked.error}

    def tree_of(
        self, draws: Draws, stats: Mapping[str, np.ndarray], size: RunSize, **record: Any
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


def with_defaults(model: Mixture, x: ArrayLike) -> Mixture:
    """Set from the data each prior that the model leaves open, and its rounding.

    Parameters
    ----------
    model : Mixture
        What it gives is kept.
    x : array_like
        One column of numbers.

    Returns
    -------
    Mixture
        The model that the samplers fit to these data. Its defaults are weak, and follow the data's units.

    Examples
    --------
    >>> from ppl_mixture import Mixture, example_data, with_defaults
    >>> model = with_defaults(Mixture(2, prior_mean=0), example_data())
    >>> model.prior_mean, model.variance_dof, model.missing_priors
    ((0.0, 0.0), (3.0, 3.0), [])
    """
    x = as_observations(x)
    model = with_rounding(model, x)
    return fill_priors(model, x, build_panels(x)) if model.missing_priors else model


def with_rounding(model: Mixture, x: np.ndarray) -> Mixture:
    """The model with the step that the data show, unless it has a rounding already."""
    if not isinstance(model, Mixture):
        raise InputError(f"The model must be a Mixture, such as Mixture(2), not a {type(model).__name__}.")
    return replace(model, rounding=FoundStep(find_step(x))) if model.rounding is None else model
