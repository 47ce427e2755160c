"""Stage 2, align: what a model adds to its runs. Their support, log posterior, and one labelling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from comparisons.agreement.estimates import ONE_SD, normal_scores
from comparisons.draws.runs import LP, Run
from comparisons.wording import listing
from ppl_mixture.support import labels
from ppl_mixture.support.errors import InputError

type Variables = dict[str, np.ndarray]
type Permute = Callable[[Variables, np.ndarray], Variables]

# Neighbouring components are told apart by order if the gap between them is this many of its own sd.
_CLEAR_GAP = 2.5


@dataclass(frozen=True)
class Labelling:
    """How a model's components may trade labels."""

    keys: Callable[[Variables], list[np.ndarray]]
    """The parameters that may tell the components apart, each shaped (chain, draw, component)."""
    permute: Permute
    kinds: np.ndarray | None = None
    """Only components of one kind trade labels. By default all are alike."""
    by_order: str = "by ordering them"
    untangle: Callable[[list[Run]], list[Run]] | None = None
    """The model's own way to relabel runs whose components no key tells apart."""
    unpredictable: Sequence[str] = ()
    """Variables that depend on the labels in a way that `permute` cannot follow."""


class KnownModel:
    """What a model tells the judge. This base knows nothing, and so leaves runs as they are."""

    def weighed(self, run: Run) -> Run:
        """A finite run, with how it leaves the support, or with its log posterior if that can be had."""
        return run

    def labelling(self, variables: Variables) -> Labelling | None:
        """The symmetry of the model, as far as these variables show it."""
        return None

    def completed(self, runs: list[Run]) -> list[Run]:
        """Aligned runs, with any quantities that need no labels, and any `doubt` that all may share."""
        return runs


UNKNOWN = KnownModel()


@dataclass(frozen=True)
class Exchangeable(KnownModel):
    """All that is known is that the last axis of the variables `names` is an interchangeable component."""

    names: Sequence[str]

    def labelling(self, variables: Variables) -> Labelling | None:
        names = list(self.names)
        if (
            not all(name in variables and variables[name].ndim > 2 for name in names)
            or len({variables[name].shape[-1] for name in names}) > 1
        ):
            found = listing([f"{name} {values.shape[2:]}" for name, values in variables.items()], 12)
            raise InputError(
                f"exchangeable={names} must name variables whose last axis is the component. "
                f"The runs have {found}."
            )
        return Labelling(self._rows, permuting(names)) if names else None

    def _rows(self, variables: Variables) -> list[np.ndarray]:
        arrays = [variables[name] for name in self.names]
        tables = [array.reshape(*array.shape[:2], -1, array.shape[-1]) for array in arrays]
        return [row for table in tables for row in np.moveaxis(table, 2, 0)]


def align(runs: Sequence[Run], model: KnownModel) -> list[Run]:
    """The runs hold the same variables. Those that are not finite, or not in the support, stay as given."""
    runs = [model.weighed(run) if run.finite else run for run in runs]
    if any(run.is_reference and run.outside for run in runs):
        # The reference's own draws overflow or underflow there, so the density can convict nobody.
        runs = [replace(run, outside=None, derived={}) for run in runs]
    sound = relabelled([run for run in runs if run.finite and not run.outside], model, runs[0].variables)
    done = {run.name: run for run in (model.completed(sound) if sound else ())}
    return [_with_lp_last(done.get(run.name, run)) for run in runs]


def relabelled(runs: list[Run], model: KnownModel, variables: Variables) -> list[Run]:
    """One rule labels the draws of all runs: by order where a parameter allows it, and else by matching."""
    labelling = model.labelling(variables)
    if labelling is None or not runs:
        return runs
    if dropped := [name for name in variables if name in labelling.unpredictable]:
        note = f"Not compared, since they depend on how the components are labelled: {listing(dropped)}."
        kept = [name for name in variables if name not in dropped]
        runs = [run.only(kept).noted(note, uncompared=(*run.uncompared, *dropped)) for run in runs]
    keys = pooled([np.stack(labelling.keys(run.variables), axis=-1).astype(float) for run in runs])
    kinds = np.zeros(keys.shape[1], int) if labelling.kinds is None else labelling.kinds
    for key in np.moveaxis(keys, -1, 0):
        if _order_identifies(key, kinds):
            return reordered(runs, labels.orders_by(key, kinds), labelling.permute, labelling.by_order)
    if labelling.untangle:
        return labelling.untangle(runs)
    scores = np.stack([normal_scores([key])[0] for key in np.moveaxis(keys, -1, 0)], axis=-1)
    return reordered(runs, labels.nearest_orders(scores), labelling.permute, "by matching their parameters")


def permuting(names: Sequence[str]) -> Permute:
    """Move the last axis of the variables `names`, by orders shaped (chain, draw, component)."""
    return lambda variables, orders: labels.reordered(variables, names, orders)


def pooled(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The chains and draws of an array from each run, along one axis."""
    return np.concatenate([array.reshape(-1, *array.shape[2:]) for array in arrays])


def reordered(runs: Sequence[Run], orders: np.ndarray, permute: Permute, method: str) -> list[Run]:
    """Apply `orders`, which has a row for each `pooled` draw, and say so where that changes anything."""
    note = f"The components were relabelled {method}, all their parameters together, before any diagnostic."
    parts = np.split(orders, np.cumsum([np.prod(run.shape) for run in runs])[:-1])
    return [
        run.noted(note, variables=permute(run.variables, part.reshape(*run.shape, -1)))
        if (part != np.arange(orders.shape[1])).any()
        else run
        for run, part in zip(runs, parts, strict=True)
    ]


def _order_identifies(key: np.ndarray, kinds: np.ndarray) -> bool:
    """Do like components, with `key` shaped (draw, component), stay well clear of each other?"""
    for kind in set(kinds.tolist()):
        gaps = np.diff(np.sort(key[:, kinds == kind], axis=1), axis=1)
        low, middle = np.quantile(gaps, [ONE_SD[0], 0.5], axis=0)
        if not (middle > _CLEAR_GAP * (middle - low)).all():
            return False
    return True


def _with_lp_last(run: Run) -> Run:
    return replace(run, derived=dict(sorted(run.derived.items(), key=lambda item: item[0] == LP)))
