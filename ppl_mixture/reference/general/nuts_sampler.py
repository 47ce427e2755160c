"""NUTS on any model, and what it tries when it diverges or mixes badly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from ppl_mixture.reference.general.chains import Arrays, Chains, combined
from ppl_mixture.reference.general.graph import ModelGraph, Point
from ppl_mixture.reference.general.standardising import Standardising
from ppl_mixture.reference.general.summing_out import SummedOut
from ppl_mixture.reference.nutpie_sampling import NutpieModel, compile_graph, run_nutpie
from ppl_mixture.support.errors import InputError

# A larger share of divergent transitions is worth some work to remove.
_FEW_DIVERGENCES = 0.0005
# Fewer effective draws to a transition, or more gradients to one, are signs of an awkward shape.
_POOR_MIXING, _LONG_PATHS = 0.1, 50
# Past this dimension, estimating correlations during warm-up costs more than it saves.
_MAX_CORRELATED_DIMENSION = 500
_CAREFUL_ACCEPTANCES = (0.95, 0.99)
_PILOT = {"draws": 400, "warmup": 400}
_PILOT_CHAINS = 4
# A limit on the paths of scouts bounds the time that one far out in the tails can take.
_SCOUT: dict[str, Any] = {"draws": 40, "warmup": 150, "maxdepth": 6}
_WATCHED_COORDINATES = 4


@dataclass(frozen=True)
class _Method:
    guess: Arrays | None = None
    """For `Standardising`. None: the model as declared."""
    adaptation: str = "diag"
    least_acceptance: float = 0.0
    walled: bool = False


class _Quality(NamedTuple):
    divergent: float
    ess_per_transition: float
    gradients_per_transition: float

    @property
    def diverges(self) -> bool:
        return self.divergent > _FEW_DIVERGENCES

    @property
    def awkward(self) -> bool:
        return self.diverges or self.ess_per_transition < _POOR_MIXING

    @property
    def slow(self) -> bool:
        return self.ess_per_transition < _POOR_MIXING or self.gradients_per_transition > _LONG_PATHS

    @property
    def cost(self) -> float:
        """Gradients to an effective draw. Each 0.1% of divergences counts as that much again."""
        return self.gradients_per_transition / self.ess_per_transition * (1 + 1000 * self.divergent)


class NutsSampler:
    name = "nuts"
    scouts = 16
    """How many short runs it can afford in a search for modes."""

    def __init__(self, graph: ModelGraph, summed: SummedOut | None = None) -> None:
        self._graph, self._summed = graph, summed
        self._log_density = summed.log_density if summed else sum(term.sum() for term in graph.terms)
        self._kept = {name: graph.inputs[name] for name in graph.continuous} | {
            name: natural for name, natural in graph.natural.items() if name not in graph.discrete
        }
        self._declared = self._compile([graph.inputs[name] for name in graph.continuous], self._log_density)
        self._standardised: NutpieModel | None = None
        self._method = _Method()
        self._tried: set[str] = set()

    def can_start_at(self, point: Point) -> bool:
        return bool(np.isfinite(self.log_densities(self._position(point, self._method)[None])[0]))

    def log_densities(self, positions: np.ndarray) -> np.ndarray:
        return self._compiled(self._method).log_densities(positions)

    def heights(self, chains: Chains) -> np.ndarray:
        """The log density of each position."""
        return np.array([self.log_densities(positions) for positions in chains.positions])

    def run(
        self,
        starts: Sequence[Point],
        draws: int,
        warmup: int,
        rng: np.random.Generator,
        thin: int = 1,
        acceptance: float = 0.85,
    ) -> Chains:
        return self._run(self._method, starts, rng, draws, warmup, thin, acceptance)

    def scout(self, starts: Sequence[Point], rng: np.random.Generator) -> Chains:
        """A short chain from each start. One that fails is left out."""
        runs, failures = [], []
        for start in starts:
            try:
                runs.append(self._run(replace(self._method, least_acceptance=0), [start], rng, **_SCOUT))
            except InputError as error:
                failures.append(error)
        if not runs:
            raise failures[0]
        return combined(runs)

    def learn_from(self, chains: Chains, rng: np.random.Generator) -> bool:
        """If these chains diverged or mixed badly, look for a better way. True if it took one up."""
        before, quality = self._method, _quality(chains)
        if chains.positions.shape[1] <= _SCOUT["draws"] and (quality.awkward or quality.slow):
            chains = self._pilot(before, chains, rng)  # scouts are too short to be sure, or to compare with
            quality = _quality(chains)
        if quality.diverges and not before.walled and self._meets_a_wall(chains):
            self._method = replace(before, walled=True)
            return True
        trials = [(before, quality)]
        if quality.awkward and self._first_time("standardising") and self._standardising.levels:
            pilot = chains
            for _ in range(2):  # the second guess comes from chains that could enter the neck
                if method := self._standardised_method(pilot):
                    pilot = self._pilot(method, chains, rng)
                    trials.append((method, _quality(pilot)))
        small = self._declared.dimension <= _MAX_CORRELATED_DIMENSION
        if small and _best(trials)[1].slow and self._first_time("low_rank"):
            for method in [replace(method, adaptation="low_rank") for method, _ in trials]:
                trials.append((method, _quality(self._pilot(method, chains, rng))))
        self._method, quality = _best(trials)
        higher = [level for level in _CAREFUL_ACCEPTANCES if level > before.least_acceptance]
        if quality.diverges and higher:
            self._method = replace(self._method, least_acceptance=higher[0])
        return self._method is not before

    def _first_time(self, remedy: str) -> bool:
        new = remedy not in self._tried
        self._tried.add(remedy)
        return new

    def _run(
        self,
        method: _Method,
        starts: Sequence[Point],
        rng: np.random.Generator,
        draws: int,
        warmup: int,
        thin: int = 1,
        acceptance: float = 0.85,
        **settings: Any,
    ) -> Chains:
        variables, stats = run_nutpie(
            self._compiled(method),
            [self._position(start, method) for start in starts],
            draws,
            warmup,
            rng,
            thin,
            method.walled,
            target_accept=max(acceptance, method.least_acceptance),
            adaptation=method.adaptation,
            **settings,
        )
        moved = [variables.pop(f"{name}_standardised", variables[name]) for name in self._graph.continuous]
        positions = np.concatenate([values.reshape(len(starts), draws, -1) for values in moved], axis=-1)
        discrete = self._summed.redraw(variables, rng) if self._summed else {}
        return Chains(variables | discrete, positions, stats, thin)

    def _pilot(self, method: _Method, chains: Chains, rng: np.random.Generator) -> Chains:
        starts = [chains.point(chain % len(chains)) for chain in range(_PILOT_CHAINS)]
        return self._run(method, starts, rng, _PILOT["draws"], _PILOT["warmup"])

    def _compiled(self, method: _Method) -> NutpieModel:
        if method.guess is None or self._standardised is None:
            return self._declared
        return self._standardised.with_data(**method.guess)

    def _position(self, point: Point, method: _Method) -> np.ndarray:
        if method.guess is not None:
            point, _ = self._standardising.standardised(point, method.guess)
        return np.concatenate([np.ravel(point[name]) for name in self._graph.continuous], dtype=float)

    def _compile(
        self, inputs: list[Any], log_density: Any, kept: Any = None, shared: Any = None
    ) -> NutpieModel:
        start = self._graph.jittered_start(0)
        point = {new.name: start[name] for name, new in zip(self._graph.continuous, inputs, strict=True)}
        kept = {value.name: value for value in inputs} | (kept or self._kept)
        return compile_graph(inputs, point, log_density, kept, shared or {}, self._graph.model.check_bounds)

    @cached_property
    def _standardising(self) -> Standardising:
        return Standardising(self._graph)

    def _standardised_method(self, chains: Chains) -> _Method | None:
        """None unless the new density is the declared one, times its Jacobian, at the chains' last points."""
        guess = self._standardising.guess_from(chains)
        if self._standardised is None:
            inputs, *rest = self._standardising.apply(self._log_density, self._kept, guess)
            self._standardised = self._compile(list(inputs.values()), *rest)
        method = replace(self._method, guess=guess)
        points = [chains.point(chain) for chain in range(len(chains))]
        declared, changed = (
            self._compiled(way).log_densities(np.array([self._position(point, way) for point in points]))
            for way in (_Method(), method)
        )
        jacobians = [self._standardising.standardised(point, guess)[1] for point in points]
        return method if np.allclose(changed, declared + jacobians, rtol=1e-7, atol=1e-4) else None

    def _meets_a_wall(self, chains: Chains) -> bool:
        """Is the density zero just beyond the draws? Paths that end there are rejected, and bias nothing."""
        positions = chains.positions[:, :: 1 + chains.positions.shape[1] // 100]
        beyond = positions + (positions - positions.mean(axis=1, keepdims=True)) / 2
        return bool(np.isinf(self.log_densities(np.concatenate(beyond))).any())


def _best(trials: list[tuple[_Method, _Quality]]) -> tuple[_Method, _Quality]:
    return min(trials, key=lambda trial: trial[1].cost)


def _quality(chains: Chains) -> _Quality:
    """Within chains, so that it does not matter whether they share a mode."""
    centred = chains.positions - chains.positions.mean(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        sticking = (centred[:, 1:] * centred[:, :-1]).sum(axis=(0, 1)) / (centred**2).sum(axis=(0, 1))
        watched = centred[..., np.argsort(sticking)[-_WATCHED_COORDINATES:]]
        ess = np.nan_to_num(array_stats.ess(watched, method="bulk", chain_axis=0, draw_axis=1), nan=1.0).min()
    transitions = chains.stats["n_steps"].size * chains.thin
    return _Quality(chains.divergent_share, ess / transitions, chains.stats["n_steps"].sum() / transitions)
