"""Draws that lie far beyond everything in another run. Ranks cannot see how far."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from comparisons.draws.runs import LP

# A tail is taken to fall off exponentially, in the log density or in the log of the distance from the
# median, at the rate that this share of the draws shows. That holds for a Cauchy law, and overstates others.
_TAIL = 0.02
_LEAST_SCALE = {"density": 1.0, "distance": 0.1}
# In units of that fall, past the other run's furthest draw: where a draw is far, and where it is absurd.
_FAR, _ABSURD = 3, 15
# The log of the largest number: no region of one more dimension can be larger by more than this.
_LOG_RANGE = 710
# Far draws within this many of each other are one excursion.
_SAME_EXCURSION = 20
# More than this share of far draws is a plain difference, and ranks see it.
_MOST_FAR = 0.1


class FarDraws(NamedTuple):
    quantity: str
    where: np.ndarray
    """True for each far draw, shaped (chain, draw)."""
    furthest: tuple[int, int]
    proven: bool
    """Too many or too far for chance. Otherwise they may be a rare state that the other run never met."""

    @property
    def warmup(self) -> int | None:
        """If these are only the chains' first draws, the number to drop."""
        ends = [np.flatnonzero(chain)[-1] + 1 for chain in self.where if chain.any()]
        counts = [chain.sum() for chain in self.where if chain.any()]
        return (
            int(max(ends)) if all(end <= 2 * count for end, count in zip(ends, counts, strict=True)) else None
        )


def far_draws(
    run: Mapping[str, np.ndarray],
    other: Mapping[str, np.ndarray],
    other_ess: float,
    level: float,
    in_order: bool,
) -> Iterator[FarDraws]:
    """The quantities in which `run` goes too far beyond `other`, the log posterior first.

    Unless its rows are `in_order`, all its far draws may be of one excursion.
    """
    names = sorted(run.keys() & other.keys(), key=lambda name: (name != LP, name))
    for name in names:
        if (beyond := _beyond(run[name], other[name], name == LP)) is None:
            continue
        excess, scale = beyond
        far = excess > _FAR * scale
        if not 0 < far.mean() < _MOST_FAR:
            continue
        places = np.flatnonzero(far)
        excursions = 1 + (np.diff(places) > _SAME_EXCURSION).sum() * in_order
        # If both runs have one law, this bounds the chance that a far excursion is this run's.
        share = far.size / (far.size + other_ess)
        proven = share**excursions < level / len(names) or (
            name == LP and excess.max() > _LOG_RANGE * len(names)
        )
        # Where the log posterior is known, it says what is absurd.
        absurd = (name == LP or LP not in names) and excess.max() > (_ABSURD + np.log(len(names))) * scale
        if proven or absurd:
            chain, draw = np.unravel_index(excess.argmax(), excess.shape)
            yield FarDraws(name, far, (int(chain), int(draw)), bool(proven))


def _beyond(draws: np.ndarray, other: np.ndarray, is_density: bool) -> tuple[np.ndarray, float] | None:
    """How far each draw lies past the furthest of `other`, and the scale on which that run's tail falls."""
    if other.min() <= draws.min() and draws.max() <= other.max():
        return None
    if is_density:
        mine, theirs = -draws, -other.ravel()
    else:
        centre = np.median(other)
        with np.errstate(divide="ignore", over="ignore"):
            mine, theirs = np.log(np.abs(draws - centre)), np.log(np.abs(other[other != centre] - centre))
    if not len(theirs):
        return None
    tail = np.sort(theirs)[-max(int(_TAIL * other.size), 2) :]
    return mine - tail[-1], max(
        float(tail.mean() - tail[0]), _LEAST_SCALE["density" if is_density else "distance"]
    )
