"""A change of variables that takes the funnel out of a hierarchy.

Let x have a prior with a location and a scale that depend on other variables, and let the data tell us
about it as much as one observation `target` with precision `information` would. Given the others, x then has

    variance = 1 / (1 / scale^2 + information),   mean = variance (location / scale^2 + information target),

and NUTS moves z = (x - mean) / sd instead. With no information this is the non-centred form, and with much
it is the centred one, so each element takes the form that suits it at every scale. The new density is
the declared one times the Jacobian: a poor guess at the two numbers costs speed, and nothing else.
"""

import itertools
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from ppl_mixture.reference.general.chains import Arrays, Chains
from ppl_mixture.reference.general.graph import ModelGraph, Point
from ppl_mixture.reference.general.levels import levels_of

# The values of `information` that are tried, times the element's posterior variance.
_INFORMATION_GRID = np.geomspace(0.01, 30, 24)
# The gain in log likelihood, for each draw, below which an element is taken to have no information.
_LEAST_GAIN = 0.03
_LEARNING_DRAWS = 400


class Standardising:
    """Its `guess`es map `information_x` and `target_x` to arrays shaped like the value variable x."""

    def __init__(self, graph: ModelGraph) -> None:
        self._graph = graph
        self.levels = levels_of(graph)
        self._parts = graph.function(
            [
                part
                for level in self.levels.values()
                for part in (level.innovations, level.location, level.scale)
            ]
        )

    def apply(self, log_density: Any, kept: dict[str, Any], guess: Arrays) -> tuple[Any, Any, Any, Any]:
        """The new inputs by value name, log density, `kept`, and the shared variables that hold a guess."""
        inputs = {name: self._graph.inputs[name] for name in self._graph.continuous}
        shared = {name: pytensor.shared(values, name=name) for name, values in guess.items()}
        replaced: dict[Any, Any] = {}
        log_jacobian = 0
        for name, level in self.levels.items():  # parents come first, so the Jacobian is triangular
            old, new = inputs[name], inputs[name].type(f"{name}_standardised")
            location, scale = (_replaced(part, replaced) for part in (level.location, level.scale))
            mean, sd = _moments(location, scale, shared[f"information_{name}"], shared[f"target_{name}"])
            innovations = old.type.filter_variable((mean + sd * new).astype(old.dtype))
            x = _replaced(level.rebuilt, replaced | {old: innovations})
            replaced[old] = old.type.filter_variable(x.astype(old.dtype))
            inputs[name], log_jacobian = new, log_jacobian + pt.log(sd).sum()
        kept = {name: _replaced(output, replaced) for name, output in kept.items()}
        return inputs, _replaced(log_density, replaced) + log_jacobian, kept, shared

    def standardised(self, point: Point, guess: Arrays) -> tuple[Point, float]:
        """The point with z in place of each x, and the log of the Jacobian there."""
        parts, moved, log_jacobian = self._parts(point), dict(point), 0.0
        with np.errstate(all="ignore"):
            for name, (x, location, scale) in zip(self.levels, itertools.batched(parts, 3), strict=True):
                mean, sd = _moments(location, scale, guess[f"information_{name}"], guess[f"target_{name}"])
                moved[name] = (x - mean) / sd
                log_jacobian += np.log(sd).sum()
        return moved, log_jacobian

    def guess_from(self, chains: Chains) -> Arrays:
        """Chains that missed the funnel's neck will do: they still show x given its parents."""
        shape = chains.positions.shape[:2]
        rows = np.unique(np.linspace(0, np.prod(shape) - 1, _LEARNING_DRAWS).astype(int))
        points = [chains.point(*map(int, np.unravel_index(row, shape))) for row in rows]
        parts = [np.array(part) for part in zip(*map(self._parts, points), strict=True)]
        guess = {}
        for name, (x, location, scale) in zip(self.levels, itertools.batched(parts, 3), strict=True):
            found = _likeliest(x, location, scale) if self._informed(name) else np.zeros((2, *x.shape[1:]))
            guess[f"information_{name}"], guess[f"target_{name}"] = found
        return guess

    def _informed(self, name: str) -> bool:
        """Does any term but its own prior depend on this variable?"""
        return sum(self._graph.depends_on(term, [name]) for term in self._graph.terms) > 1


def _replaced(expression: Any, replacements: dict[Any, Any]) -> Any:
    if expression in replacements:
        return replacements[expression]
    return graph_replace(expression, replacements, strict=False)


def _moments(location: Any, scale: Any, information: Any, target: Any) -> tuple[Any, Any]:
    """The mean and sd of x given its parents. For arrays and tensors alike."""
    ratio = information * scale**2
    return (location + ratio * target) / (1 + ratio), scale / (1 + ratio) ** 0.5


def _likeliest(x: np.ndarray, location: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each element's information and target, by maximum likelihood over the draws along the first axis."""

    def log_likelihood(information: np.ndarray, target: np.ndarray) -> np.ndarray:
        mean, sd = _moments(location, scale, information, target)
        return np.asarray((-0.5 * ((x - mean) / sd) ** 2 - np.log(sd)).mean(axis=0))

    best_information, best_target = np.zeros(x.shape[1:]), np.zeros(x.shape[1:])
    with np.errstate(all="ignore"):
        best = log_likelihood(best_information, best_target) + _LEAST_GAIN
        for information in np.multiply.outer(_INFORMATION_GRID, 1 / x.var(axis=0)):
            ratio = information * scale**2
            target = (x - location / (1 + ratio)).sum(axis=0) / (ratio / (1 + ratio)).sum(axis=0)
            found = log_likelihood(information, target)
            best_information = np.where(found > best, information, best_information)
            best_target = np.where(found > best, target, best_target)
            best = np.fmax(best, found)
    return best_information, best_target
