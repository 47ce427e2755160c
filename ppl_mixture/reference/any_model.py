"""A reference fit of any PyMC model."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ppl_mixture.reference.densities import LogDensity, natural_log_density
from ppl_mixture.reference.general.chains import Arrays, Chains, combined
from ppl_mixture.reference.general.compound_sampler import CompoundSampler
from ppl_mixture.reference.general.graph import ModelGraph, Point
from ppl_mixture.reference.general.masses import normal_fit, weighed
from ppl_mixture.reference.general.modes import Mode, Sampler, distinct, modes_of, settle
from ppl_mixture.reference.general.nuts_sampler import NutsSampler
from ppl_mixture.reference.general.starts import dispersed_starts, towards
from ppl_mixture.reference.general.summing_out import sum_out
from ppl_mixture.reference.symmetry import Symmetry, find_symmetry, guessed_exchanges, may_have_components
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.run_size import CHAINS, DRAWS, RunSize
from ppl_mixture.support.seeds import resolve_seed
from ppl_mixture.support.trees import to_tree

WARMUP = 1000
# Up to this many components every labelling gets a scout; past it, every swap of two.
_MAX_LABELLED_COMPONENTS = 4
_MAX_RELABELLED_SCOUTS = 28
# Shares of the heaviest mode's mass. With the first, a mode would hardly get a draw. The second is for modes
# that cannot be weighed, where keeping one fails the run: no comparison could see it.
_NEGLIGIBLE, _TOO_SMALL_TO_SHOW = 1e-5, 2e-3
# Of the points given to `consider`, this many are tried for lying far out, and as many again at random.
_CONSIDERED = 3
# Fewer draws say too little about a sampler's trouble, and about a mode's mass.
_FEWEST_TELLING_DRAWS = 200
# The points that count as lying far out.
_FAR_SHARE = 0.02
# A few of a scout's draws test a symmetry, and about this many of a chain's show which modes it has visited.
_SYMMETRY_STRIDE, _DRAWS_TO_PLACE = 10, 500


def fit_model(
    model: pm.Model,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
) -> xr.DataTree:
    """Sample the posterior of any PyMC model.

    Short runs from dispersed starts look for modes, which then get draws in proportion to their mass. If
    the masses cannot be found, the chains start in different modes, and R-hat shows it. Discrete variables
    are summed out and drawn again where that can be done, and otherwise left to PyMC's compound steps. A
    hierarchy on which NUTS diverges is reparametrised.

    Parameters
    ----------
    model : pm.Model
        With at least one free variable.
    draws, warmup, chains : int
        Each of the `chains` keeps `draws`, after `warmup` iterations.
    seed : int, optional
        None takes a fresh one, which the result records.

    Returns
    -------
    xarray.DataTree
        The free variables and the Deterministics, with the model's dims and coords.

    Examples
    --------
    >>> import pymc as pm
    >>> from ppl_mixture import fit_model
    >>> with pm.Model() as model:
    ...     y = pm.Normal("y", pm.Normal("mu"), observed=[0.3, 1.1])
    >>> fit_model(model, draws=100, chains=2, seed=1)["posterior"]["mu"].shape
    (2, 100)
    """
    return ModelFitter(model).fit(RunSize(draws, warmup, chains), resolve_seed(seed))


class ModelFitter:
    """Compiles a model once, and remembers its modes and what made it mix, for any number of fits."""

    def __init__(self, model: pm.Model) -> None:
        if not isinstance(model, pm.Model):
            raise InputError(f"The model must be a pm.Model or a Mixture, not a {type(model).__name__}.")
        if not model.free_RVs:
            raise InputError("The PyMC model has no free variable, so it has no posterior to compare with.")
        self.model = model
        self.free = [variable.name for variable in model.free_RVs]
        self.names = self.free + [variable.name for variable in model.deterministics]
        self.symmetry: Symmetry | None = None
        """An exchange of labels that the density respects. Known after the first fit."""
        self.graph = ModelGraph(model)
        self._modes: list[Mode] = []
        self._deterministics: dict[tuple[str, ...], Callable[[Point], list[np.ndarray]]] = {}

    @cached_property
    def log_density(self) -> LogDensity:
        return natural_log_density(self.model)

    @cached_property
    def sampler(self) -> Sampler:
        if not self.graph.discrete:
            return NutsSampler(self.graph)
        if summed := sum_out(self.graph, np.random.default_rng(0)):
            sampler = NutsSampler(self.graph, summed)
            # A setting that the data rule out can leave the sum without a gradient.
            if sampler.can_start_at(self.graph.jittered_start(0)):
                return sampler
        return CompoundSampler(self.graph)

    def fit(
        self,
        size: RunSize,
        seed: int,
        thin: int = 1,
        target_acceptance: float = 0.85,
        names: list[str] | None = None,
    ) -> xr.DataTree:
        """Draws of the free variables, on their own scale, and of the Deterministics in `names` (None: all).

        The record holds `divergent_share`, of all transitions, and `unweighed_modes`: 0, or the number of
        modes that may matter if their masses could not be found.
        """
        rng = np.random.default_rng([seed, *b"reference"])
        self._search(rng)
        while True:  # a sampler has only a few remedies, and tries each once
            began = cpu_seconds()
            chains, unweighed = self._sample(size, rng, thin, target_acceptance)
            seconds = cpu_seconds() - began
            if size.draws < _FEWEST_TELLING_DRAWS or not self.sampler.learn_from(chains, rng):
                break
            self._modes = self._settled(self._modes, rng)
        wanted = [name for name in self.names[len(self.free) :] if names is None or name in names]
        kept = {name: chains.variables[name] for name in self.free} | self._derived(chains, wanted)
        record = {
            "sampler": self.sampler.name,
            "seed": seed,
            "settings": asdict(size) | {"thin": thin, "target_acceptance": target_acceptance},
            "model": self.model.str_repr(),
            "cpu_seconds": seconds,
            "divergent_share": chains.divergent_share,
            "unweighed_modes": unweighed,
        }
        dims, coords = labels_of(self.model, {name: values.shape[2:] for name, values in kept.items()})
        return to_tree(kept, stats=chains.stats, record=record, dims=dims, coords=coords)

    def consider(self, points: Mapping[str, np.ndarray], seed: int = 0) -> bool:
        """Start short runs at some of `points`. True if they find mass that the fits so far have lacked.

        `points` holds some or all of the free variables, on their own scale, along one first axis. Later
        fits include what is found.
        """
        rng = np.random.default_rng([seed, *b"consider"])
        self._search(rng)
        given = {name: np.asarray(points[name]) for name in self.free if name in points}
        if not given or not len(next(iter(given.values()))):
            return False
        known, starts = self._modes, []
        for row in self._telling_rows(given, rng):
            anchor = known[0].starts[0]
            goal = self.graph.to_values(anchor | {name: values[row] for name, values in given.items()})
            starts.append(towards(self.graph, anchor, goal, self.sampler.can_start_at))
        try:
            found = distinct(self._modes_of(self.sampler.scout(starts, rng)), known)
        except InputError:  # no chain could leave these points
            return False
        if len(found) == len(known):
            return False
        self._modes = self._settled(found, rng)
        return not all(any(mode.overlaps(old) for old in known) for mode in self._modes)

    def _telling_rows(self, points: Arrays, rng: np.random.Generator) -> list[int]:
        """Those furthest from every known mode, and some at random."""

        def table(variables: Arrays) -> np.ndarray:
            return self._features({name: variables[name] for name in points})[0]

        values = table({name: array[None] for name, array in points.items()})
        with np.errstate(all="ignore"):
            distances = [
                np.nan_to_num((values - own.mean(axis=0)) / own.std(axis=0), posinf=0, neginf=0) ** 2
                for own in (table(mode.run.variables) for mode in self._modes)
            ]
            order = np.argsort(-np.min([distance.sum(axis=1) for distance in distances], axis=0))
        # The very furthest may be a mere slip, so go down the list in ever larger steps.
        far = np.geomspace(1, 1 + len(order) * _FAR_SHARE, _CONSIDERED).astype(int) - 1
        return list(dict.fromkeys([*order[far], *rng.choice(order, _CONSIDERED)]))

    def _search(self, rng: np.random.Generator) -> None:
        if self._modes:
            return
        sampler = self.sampler
        scouts = sampler.scout(dispersed_starts(self.graph, sampler.scouts, sampler.can_start_at, rng), rng)
        masses = np.array([mode.log_mass for mode in self._modes_of(scouts)])
        if sampler.learn_from(scouts[masses >= np.median(masses)], rng):
            scouts = sampler.scout([scouts.point(chain) for chain in range(len(scouts))], rng)
        modes = distinct(self._modes_of(scouts))
        # Where chains mix freely in a model that is no mixture, relabelling could only hide a difference.
        if len(modes) > 1 or may_have_components(self.model) or self.model.potentials:
            points = {name: modes[0].run.variables[name][0, ::_SYMMETRY_STRIDE] for name in self.free}
            self.symmetry = find_symmetry(self.model, self.log_density, points)
            if starts := self._other_labellings(modes[0].starts[0], points):
                scouts = combined([scouts, sampler.scout(starts, rng)])
            modes = distinct(self._modes_of(scouts))
        self._modes = self._settled(modes, rng)

    def _other_labellings(self, best: Point, points: Arrays) -> list[Point]:
        """Where labels matter, a mixture has a mode near each relabelling. A wrong guess only wastes time."""
        if self._images or not (self.symmetry or may_have_components(self.model)):
            return []
        if (guess := self.symmetry or next(guessed_exchanges(points), None)) is None:
            return []
        labels = range(guess.components)
        if guess.components <= _MAX_LABELLED_COMPONENTS:
            orders = [list(order) for order in itertools.permutations(labels)][1:]
        else:
            orders = [[{i: j, j: i}.get(k, k) for k in labels] for i, j in itertools.combinations(labels, 2)]
        natural = {name: best[name] for name in self.free}
        starts = [self.graph.to_values(guess.permute(natural, np.array(order))) for order in orders]
        return [start for start in starts[:_MAX_RELABELLED_SCOUTS] if self.sampler.can_start_at(start)]

    @property
    def _images(self) -> Symmetry | None:
        """The symmetry that gives every mode images of equal mass. An ordering rules them out."""
        return None if self.graph.ordered else self.symmetry

    def _features(self, variables: Arrays) -> np.ndarray:
        """Vectors of labels are left out: they are many, and the other variables tell as much."""
        free = {
            name: values
            for name, values in variables.items()
            if name in self.free and (name not in self.graph.discrete or values.ndim == 2)
        }
        if symmetry := self._images:
            moved = {*symmetry.axes, *itertools.chain(*symmetry.families), *symmetry.complemented}
            parts = [np.sort(values) for values in symmetry.parameters(free)]
            parts += [values for name, values in free.items() if name not in moved]
        else:
            parts = list(free.values())
        shape = next(iter(variables.values())).shape[:2]
        return np.concatenate([np.empty((*shape, 0)), *(part.reshape(*shape, -1) for part in parts)], axis=-1)

    def _modes_of(self, chains: Chains) -> list[Mode]:
        return modes_of(chains, self.sampler, self._features)

    def _settled(self, modes: list[Mode], rng: np.random.Generator) -> list[Mode]:
        if self._images is None:
            return settle(modes, self.sampler, self._features, _NEGLIGIBLE, rng)
        # A chain may visit one of a mode's images, or all.
        share = _TOO_SMALL_TO_SHOW / math.factorial(self._images.components)
        return settle(modes, self.sampler, self._features, share, rng)

    def _sample(
        self, size: RunSize, rng: np.random.Generator, thin: int, acceptance: float
    ) -> tuple[Chains, int]:
        """The chains, and the number of modes that they leave unweighed."""
        modes, sampler = self._modes, self.sampler

        def run(starts: list[Point], draws: int) -> Chains:
            return sampler.run(starts, draws, size.warmup, rng, thin, acceptance)

        def start(mode: Mode, number: int) -> Point:
            return mode.starts[number % len(mode.starts)]

        # How many of a mode's images a chain has visited is not known, and so neither is its mass.
        if len(modes) > 1 and isinstance(sampler, NutsSampler) and not self._images:
            draws = max(size.draws, _FEWEST_TELLING_DRAWS)
            runs = [run([start(mode, chain) for chain in range(size.chains)], draws) for mode in modes]
            cells = [normal_fit(mode.run.positions[0]) for mode in modes]
            if chains := weighed(runs, cells, sampler.log_densities, size.draws, rng):
                return chains, 0
        starts = [start(modes[chain % len(modes)], chain // len(modes)) for chain in range(size.chains)]
        chains = run(starts, size.draws)
        # Chains that each pass through all the modes have weighed them.
        crossed = len(modes) == 1 or all(
            own.overlaps(mode)
            for own in self._modes_of(chains[:, :: 1 + size.draws // _DRAWS_TO_PLACE])
            for mode in modes
        )
        return chains, 0 if crossed else len(modes)

    def _derived(self, chains: Chains, names: list[str]) -> Arrays:
        if not names:
            return {}
        if tuple(names) not in self._deterministics:
            outputs = self.graph.lower([self.model[name] for name in names])
            self._deterministics[tuple(names)] = self.graph.function(outputs, often=True)
        shape = chains.positions.shape[:2]
        rows = [self._deterministics[tuple(names)](chains.point(*index)) for index in np.ndindex(shape)]
        columns = map(np.array, zip(*rows, strict=True))
        return {name: x.reshape(shape + x.shape[1:]) for name, x in zip(names, columns, strict=True)}


def labels_of(
    model: pm.Model, shapes: Mapping[str, tuple[int, ...]]
) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """The names of the axes of the variables in `shapes`, and the labels along those that have any."""
    coords = {
        dim: index.astype(str).to_numpy(str) if index.dtype.kind == "O" else index.to_numpy()
        for dim, labels in model.coords.items()
        if labels is not None
        for index in [pd.Index(list(labels), tupleize_cols=False)]
    }
    dims: dict[str, list[str]] = {}
    for name, shape in shapes.items():
        declared, dims[name] = model.named_vars_to_dims.get(name) or [None] * len(shape), []
        for axis, (dim, length) in enumerate(zip(declared, shape, strict=True)):
            fits = dim and dim not in dims[name] and len(coords.get(dim, range(length))) == length
            dims[name].append(dim if fits else f"{name}_dim_{axis}")
    return dims, coords
