"""Finding the variables whose prior has a location and a scale that depend on other variables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ppl_mixture.reference.general.graph import ModelGraph, distribution_of

# The families whose last two parameters are a location and a scale, and the transform under which they are.
_LOCATION_SCALE = dict.fromkeys(["normal", "laplace", "cauchy", "logistic", "t"]) | {"lognormal": "log"}


@dataclass(frozen=True)
class Level:
    """Tensors of the model's value variables, for one variable x among them."""

    location: Any
    scale: Any
    innovations: Any
    """What has that location and scale, element by element: x itself, or a shear of x, with Jacobian 1."""
    rebuilt: Any
    """The reverse: x, where the innovations stand in the place of x."""


def levels_of(graph: ModelGraph) -> dict[str, Level]:
    """By value name, parents first."""
    levels, point = {}, graph.jittered_start(0)
    for rv in graph.model.free_RVs:
        name = graph.value_names[rv.name]
        if level := _level(graph, rv, graph.inputs[name], point[name].shape):
            both = level.location + level.scale
            if graph.depends_on(both, graph.continuous) and not graph.depends_on(both, graph.discrete):
                levels[name] = level
    return levels


def _level(graph: ModelGraph, rv: Any, x: Any, shape: tuple[int, ...]) -> Level | None:
    family, parameters = distribution_of(rv)
    transform = getattr(graph.model.rvs_to_transforms[rv], "name", None)

    def lowered(parts: list[Any]) -> list[Any]:
        if dims := getattr(rv.type, "dims", None):
            parts = [
                p.expand_dims([dim for dim in dims if dim not in p.dims]).transpose(*dims) for p in parts
            ]
        return [pt.broadcast_to(part.astype("float64"), shape) for part in graph.lower(parts)]

    if family in _LOCATION_SCALE and transform == _LOCATION_SCALE[family]:
        location, scale = lowered(parameters[-2:])
        return Level(location, scale, x, x)
    if family == "ZeroSumNormal" and transform == "zerosum":
        return Level(pt.zeros(shape), lowered(parameters[:1])[0], x, x)
    if transform is not None or hasattr(rv.type, "dims"):
        return None
    if family == "multivariate_normal":
        mean, covariance = graph.lower(parameters)
        factor = pt.linalg.cholesky(covariance)
        scale = pt.diagonal(factor, axis1=-2, axis2=-1)
        shear = factor / scale[..., None, :]
        return Level(
            pt.broadcast_to(mean, shape),
            pt.broadcast_to(scale, shape),
            mean + pt.linalg.solve_triangular(shear, x - mean, lower=True, b_ndim=1),
            mean + (shear * (x - mean)[..., None, :]).sum(axis=-1),
        )
    if type(rv.owner.op).__name__ == "RandomWalkRV":
        family, parameters = distribution_of(parameters[1])
        if family in _LOCATION_SCALE and _LOCATION_SCALE[family] is None:
            first, steps = (*shape[:-1], 1), (*shape[:-1], shape[-1] - 1)
            location, scale = (
                pt.concatenate([np.full(first, start), pt.broadcast_to(part, steps)], axis=-1)
                for start, part in zip((0.0, 1.0), graph.lower(parameters[-2:]), strict=True)
            )
            return Level(
                location, scale, pt.concatenate([x[..., :1], pt.diff(x)], axis=-1), x.cumsum(axis=-1)
            )
    return None
