"""Which modes short runs have found, and which of them hold enough mass to matter."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl_mixture.reference.general.chains import Arrays, Chains
from ppl_mixture.reference.general.compound_sampler import CompoundSampler
from ppl_mixture.reference.general.graph import Point
from ppl_mixture.reference.general.masses import log_mass
from ppl_mixture.reference.general.nuts_sampler import NutsSampler

type Sampler = NutsSampler | CompoundSampler
type Features = Callable[[Arrays], np.ndarray]
"""From variables to the numbers that tell modes apart, shaped (chain, draw, feature)."""

# The rough log mass ignores correlations, so it may be off by about one for each dimension, and this.
_ROUGH_MARGIN = 20.0
# Bridge sampling's own estimate of its error cannot be believed above this.
_LARGEST_ERROR = 0.3
_SETTLING_DRAWS, _SETTLING_WARMUP = 600, 400


@dataclass(frozen=True, eq=False)
class Mode:
    run: Chains
    """One chain."""
    starts: tuple[Point, ...]
    """Where this chain and the others that share the mode have ended."""
    low: np.ndarray
    high: np.ndarray
    """The range of each feature, and last that of the log density."""
    log_mass: float
    """Rough, and up to a constant."""

    def overlaps(self, other: "Mode") -> bool:
        """In every feature. A change of variables moves the log density, so that is left out."""
        return bool(((self.low <= other.high) & (other.low <= self.high))[:-1].all())


def modes_of(chains: Chains, sampler: Sampler, features: Features) -> list[Mode]:
    """A mode for each chain. Its rough mass is its height times the volume of a box around it."""
    heights = sampler.heights(chains)
    values = np.concatenate([features(chains.variables), heights[..., None]], axis=-1)
    with np.errstate(all="ignore"):
        volumes = np.log(chains.positions.std(axis=1) + 1e-300).sum(axis=1)
        masses = np.nan_to_num(heights.mean(axis=1) + volumes, nan=-np.inf)
    return [
        Mode(chains[i : i + 1], (chains.point(i),), values[i].min(axis=0), values[i].max(axis=0), masses[i])
        for i in range(len(chains))
    ]


def distinct(modes: Sequence[Mode], known: Sequence[Mode] = ()) -> list[Mode]:
    """The `known` modes, and then the others that are neither negligible nor the same again."""
    ranked = sorted(modes, key=lambda mode: -mode.log_mass)
    least = max(mode.log_mass for mode in [*modes, *known]) - _ROUGH_MARGIN - modes[0].run.positions.shape[-1]
    kept = list(known)
    for mode in (mode for mode in ranked if mode.log_mass >= least):
        same = (i for i, other in enumerate(kept) if mode.overlaps(other) and _as_high(mode, other))
        if (i := next(same, None)) is None:
            kept.append(mode)
        else:
            kept[i] = replace(kept[i], starts=kept[i].starts + mode.starts)
    return kept


def _as_high(first: Mode, second: Mode) -> bool:
    return bool(first.low[-1] <= second.high[-1] and second.low[-1] <= first.high[-1])


def settle(
    modes: Sequence[Mode], sampler: Sampler, features: Features, negligible: float, rng: np.random.Generator
) -> list[Mode]:
    """Run longer in each mode, and keep those that still stand apart and may hold mass.

    A mode is dropped if it has less than the share `negligible` of the heaviest one's mass.
    """
    if len(modes) == 1:
        return list(modes)
    chains = sampler.run([mode.starts[0] for mode in modes], _SETTLING_DRAWS, _SETTLING_WARMUP, rng)
    longer = modes_of(chains, sampler, features)
    found = distinct(
        [replace(new, starts=new.starts + old.starts[1:]) for new, old in zip(longer, modes, strict=True)]
    )
    if len(found) == 1 or not isinstance(sampler, NutsSampler):
        return found
    estimates = np.array([log_mass(mode.run.positions[0], sampler.log_densities, rng) for mode in found])
    masses, errors = estimates[:, 0], np.where(estimates[:, 1] > _LARGEST_ERROR, np.inf, estimates[:, 1])
    least = np.max(masses[np.isfinite(errors)], initial=-np.inf) + math.log(negligible)
    return [mode for mode, mass, error in zip(found, masses, errors, strict=True) if not mass + error < least]
