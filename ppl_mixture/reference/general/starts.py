"""Dispersed starts: PyMC's usual ones, draws from the prior, and points on the scale of the data."""

import itertools
import warnings
from collections.abc import Callable, Iterator

import numpy as np
from pymc.initial_point import make_initial_point_fn

from ppl_mixture.reference.densities import without_initial_values
from ppl_mixture.reference.general.graph import ModelGraph, Point, distribution_of

_USUAL_STARTS = 2
# A vague prior gives scales such as e^-700. No chain returns from there within a short run.
_LARGEST_LOG_STEP = 8.0
_HALVINGS = 12
_TRIES = 300


def dispersed_starts(
    graph: ModelGraph, count: int, usable: Callable[[Point], bool], rng: np.random.Generator
) -> list[Point]:
    """`count` points, each `usable` unless PyMC's usual start is not."""
    tries = (graph.jittered_start(int(seed)) for seed in rng.integers(2**31, size=_TRIES))
    # Where none is usable, the sampler will say why.
    found = list(itertools.islice(filter(usable, tries), count)) or [graph.jittered_start(0)]
    usual = list(itertools.islice(itertools.cycle(found), count))
    far = itertools.chain.from_iterable(
        zip(_from_prior(graph, rng), _on_data_scale(graph, rng), strict=False)
    )
    return usual[:_USUAL_STARTS] + [
        towards(graph, anchor, _tamed(graph, anchor, anchor | point), usable)
        for anchor, point in zip(usual[_USUAL_STARTS:], far, strict=False)
    ]


def towards(graph: ModelGraph, anchor: Point, goal: Point, usable: Callable[[Point], bool]) -> Point:
    """`goal`, or failing that a usable point on the way to it from `anchor`."""
    point = {name: np.where(np.isfinite(goal[name]), goal[name], anchor[name]) for name in graph.inputs}
    for _ in range(_HALVINGS):
        if usable(point):
            return point
        point = anchor | {name: (point[name] + anchor[name]) / 2 for name in graph.continuous}
    return anchor


def _tamed(graph: ModelGraph, anchor: Point, point: Point) -> Point:
    transformed = [value for name, value in graph.value_names.items() if value != name]
    return point | {
        name: np.clip(point[name], anchor[name] - _LARGEST_LOG_STEP, anchor[name] + _LARGEST_LOG_STEP)
        for name in transformed
        if name.endswith(("_log__", "_logodds__", "_interval__", "_simplex__"))
    }


def _from_prior(graph: ModelGraph, rng: np.random.Generator) -> Iterator[Point]:
    model = graph.model
    improper = {
        rv: "support_point" for rv in model.free_RVs if distribution_of(rv)[0] in ("flat", "half_flat")
    }
    with without_initial_values(model):
        draw = make_initial_point_fn(model=model, overrides=improper, default_strategy="prior")
    while True:
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                point = draw(int(rng.integers(2**31)))
        except (ArithmeticError, ValueError, RuntimeError):
            point = {}  # a scale overflowed, or a distribution has no way to be drawn from
        yield point


def _on_data_scale(graph: ModelGraph, rng: np.random.Generator) -> Iterator[Point]:
    """Unbounded variables go to observed values, and positive ones to those or to the data's spread."""
    observed = graph.function(graph.lower(graph.model.observed_RVs))({}) if graph.model.observed_RVs else []
    columns = [column for values in observed if len(column := values[np.isfinite(values)].astype(float))]
    usual = graph.jittered_start(0)
    natural = dict(zip(graph.natural, graph.function(list(graph.natural.values()))(usual), strict=True))
    while True:
        moved = {}
        for name, value in graph.value_names.items():
            if not columns or value in graph.discrete:
                continue
            data, shape = columns[rng.integers(len(columns))], natural[name].shape
            if value.endswith("_log__"):
                spread = data.std() * np.exp(rng.uniform(-3, 0, shape))
                moved[name] = np.abs(rng.choice(data, shape)) if rng.random() < 0.5 else spread
            elif value == name or value.endswith(("_interval__", "_ordered__", "_chain__")):
                moved[name] = rng.choice(data, shape)
        point = graph.to_values(natural | moved)
        yield {graph.value_names[name]: point[graph.value_names[name]] for name in moved}
