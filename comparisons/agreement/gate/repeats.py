"""Draws that were shuffled or resampled. The order of their rows does not give their Monte Carlo error.

A chain repeats a continuous value only by staying where it is. Copies that lie apart were put there later.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from comparisons.draws.names import flatten
from comparisons.draws.precision import evenly_spaced, grid_of
from comparisons.draws.runs import Leeway, Quantities, Run

# The ESS of such a run is unknown. It is convicted only of what would stand if it were this low ...
LEAST_ESS = 100
# ... which is a difference of this many Monte Carlo errors.
_ERRORS_TO_CONVICT = 4
# On a lattice, about as many values repeat by chance as have even gaps. Copies must outnumber those by this
# factor, and by this many or this share of all values.
_OVER_CHANCE, _MARGIN, _MARGIN_SHARE = 1.5, 20, 0.25
# So few values show nothing by their spacing.
_FEWEST_VALUES = 5
# Another run has the same value if it comes within this share of its own gap there, as 0.2% do by chance.
_COINCIDENT = 1e-3
# If another run has more than this share of the repeated values, the law itself is discrete.
_SHARED = 0.1


def with_copies_counted(run: Run, others: Sequence[Quantities]) -> Run:
    """The run, with `most_ess` and a leeway if copies of its states lie apart. `others` are of other runs."""
    derived = flatten(run.derived)
    own = {name: x for name, x in run.quantities.items() if name not in derived}
    worth = {
        name: ess
        for name, draws in own.items()
        if (ess := _ess_of_copies(draws, [found[name] for found in others if name in found]))
    }
    if worth:
        gridded = [draws for draws in own.values() if (draws % 1).any() and grid_of(draws) is not None]
        worth = {name: ess for name, ess in worth.items() if not _is_function_of(own[name], gridded)}
    if not worth:
        return run
    name = min(worth, key=worth.__getitem__)
    finding = f"repeats values of {name} in rows that lie apart, as shuffled or resampled draws do"
    leeway = Leeway(
        max(_ERRORS_TO_CONVICT / LEAST_ESS**0.5, run.leeway.size if run.leeway else 0),
        f"{run.name} {finding}, so its Monte Carlo error is unknown and may be far larger",
        f"Give the draws of {run.name} chain by chain, in the order in which they were made (in rstan, "
        "`permuted = FALSE`). If they were resampled, use more particles and keep fewer draws.",
        run.leeway.joint_size if run.leeway else 0.0,
    )
    note = f"This run {finding}. Its ESS is at most about {worth[name]:,.0f}, and may be far lower."
    return replace(run.noted(note), most_ess=worth[name], leeway=leeway)


def _ess_of_copies(draws: np.ndarray, others: Sequence[np.ndarray]) -> float | None:
    """Kish's ESS, with each value weighted by its copies. None unless copies lie apart beyond chance."""
    flat = draws.ravel()
    values, counts = np.unique(flat, return_counts=True)
    if len(values) < _FEWEST_VALUES or len(values) == len(flat) or not (values % 1).any():
        return None
    visits = np.unique(flat[np.append(True, flat[1:] != flat[:-1])], return_counts=True)[1]
    apart, stayed = visits > 1, counts > visits
    by_chance = _OVER_CHANCE * evenly_spaced(values).sum() + min(_MARGIN, _MARGIN_SHARE * len(values))
    # A chain that swaps labels or temperatures comes back to some values too, but stays at more.
    if apart.sum() <= max(by_chance, stayed.sum()):
        return None
    atoms = np.zeros(len(values), bool)
    for other in others:
        atoms |= _also_in(values, np.unique(other))
    if atoms[apart].mean() > _SHARED:
        return None
    return float(len(flat) ** 2 / np.where(atoms, counts, counts**2.0).sum())


def _also_in(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`others` are sorted and distinct."""
    if len(others) < 2:
        return np.isin(values, others)
    above = np.searchsorted(others, values).clip(1, len(others) - 1)
    low, high = others[above - 1], others[above]
    return np.asarray(np.minimum(np.abs(values - low), np.abs(values - high)) <= _COINCIDENT * (high - low))


def _is_function_of(draws: np.ndarray, columns: Sequence[np.ndarray]) -> bool:
    if not columns:
        return False
    rows = np.column_stack([column.ravel() for column in (draws, *columns)])
    return len(np.unique(rows, axis=0)) == len(np.unique(rows[:, 1:], axis=0))
