"""Aligning the labels of a mixture's components, by one rule for all runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from comparisons.agreement.estimates import normal_scores
from comparisons.draws.runs import Run
from handwritten.mixture.relabelling import nearest_orders, orders_by

type Variables = dict[str, np.ndarray]
type Permute = Callable[[Variables, np.ndarray], Variables]

BY_MEAN = "by ordering them"
# Neighbouring components are told apart by order if the gap between them is this many of its own sd.
_CLEAR_GAP = 2.5


def permuting(names: Sequence[str]) -> Permute:
    """Move the last axis of the variables `names`, by orders shaped (chain, draw, component)."""

    def permute(variables: Variables, orders: np.ndarray) -> Variables:
        def moved(values: np.ndarray) -> np.ndarray:
            return np.take_along_axis(
                values, orders.reshape(*orders.shape[:2], *[1] * (values.ndim - 3), -1), axis=-1
            )

        return variables | {name: moved(variables[name]) for name in names if name in variables}

    return permute


def order_identifies(key: np.ndarray, kinds: np.ndarray) -> bool:
    """Do like components, with `key` shaped (draw, component), stay well clear of each other?"""
    for kind in set(kinds.tolist()):
        gaps = np.diff(np.sort(key[:, kinds == kind], axis=1), axis=1)
        low, middle = np.quantile(gaps, [0.158655, 0.5], axis=0)
        if not (middle > _CLEAR_GAP * (middle - low)).all():
            return False
    return True


def pooled(runs: Sequence[Run], values: Callable[[Run], np.ndarray]) -> np.ndarray:
    """All the runs' draws of something, along one axis."""
    arrays = [values(run) for run in runs]
    return np.concatenate([array.reshape(-1, *array.shape[2:]) for array in arrays])


def relabel(runs: Sequence[Run], orders: np.ndarray, permute: Permute, method: str) -> list[Run]:
    """Apply `orders`, which has a row for each of the `pooled` draws, and say so where it changes
    anything.
    """
    relabelled = []
    parts = np.split(orders, np.cumsum([np.prod(run.shape) for run in runs])[:-1])
    for run, part in zip(runs, parts, strict=True):
        if (part != np.arange(orders.shape[1])).any():
            note = (
                f"The components were relabelled {method}, all their parameters together, "
                "before any diagnostic."
            )
            run = replace(run.noted(note), variables=permute(run.variables, part.reshape(*run.shape, -1)))
        relabelled.append(run)
    return relabelled


def align_by_parameters(
    runs: Sequence[Run], parameters: Callable[[Run], list[np.ndarray]], permute: Permute
) -> list[Run]:
    """For an exchangeable mixture of any family. `parameters` are each shaped (chain, draw, component)."""
    values = pooled(runs, lambda run: np.stack(parameters(run), axis=-1).astype(float))
    kinds = np.zeros(values.shape[1], int)
    for key in np.moveaxis(values, -1, 0):
        if order_identifies(key, kinds):
            return relabel(runs, orders_by(key, kinds), permute, BY_MEAN)
    scores = np.stack([normal_scores([key])[0] for key in np.moveaxis(values, -1, 0)], axis=-1)
    return relabel(runs, nearest_orders(scores), permute, "by matching their parameters")
