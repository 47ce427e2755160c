"""Draws that lie far beyond everything in another run. Ranks cannot see how far."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from comparisons.agreement.gate.repeats import LEAST_ESS
from comparisons.agreement.gate.together import Gated
from comparisons.draws.runs import LP

# A tail is taken to fall off exponentially, in the log density or in the log of the distance from the
# median, at the rate that this share of the draws shows. That holds for a Cauchy law, and overstates others.
_TAIL = 0.02
# It is never taken to fall off on a shorter scale than these, about those of a normal law.
_LEAST_IN_DENSITY, _LEAST_IN_DISTANCE = 1.0, 0.1
# In units of that fall, past the other run's furthest draw: where a draw is far, and where it is absurd.
_FAR, _ABSURD = 3, 15
# The log of the largest number: no region of one more dimension can be larger by more than this.
_LOG_RANGE = 710
# Far draws within this many of each other are one excursion.
_SAME_EXCURSION = 20
# More than this share of far draws is a plain difference, and ranks see it.
_MOST_FAR = 0.1


class FarDraws(NamedTuple):
    run: str
    other: str
    quantity: str
    where: np.ndarray
    """True for each far draw, shaped (chain, draw)."""
    furthest: tuple[int, int]
    proven: bool
    """Too many or too far for chance. Otherwise they may be a rare state that the other run never met."""

    @property
    def warmup(self) -> int | None:
        """If these are only the chains' first draws, the number to drop."""
        chains = [np.flatnonzero(chain) for chain in self.where if chain.any()]
        early = all(places[-1] < 2 * len(places) for places in chains)
        return int(max(places[-1] for places in chains)) + 1 if early else None


def far_draws(gated: Gated, this: str, that: str, level: float) -> Iterator[FarDraws]:
    """The quantities in which the run `this` goes too far beyond `that`, the log posterior first."""
    run, other = gated.quantities[this], gated.quantities[that]
    other_ess = min(gated.diagnoses[that].smallest_ess, LEAST_ESS if gated.runs[that].most_ess else np.inf)
    # Unless the rows are in order, all far draws may be of one excursion.
    in_order = gated.runs[this].most_ess is None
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
        impossible = name == LP and excess.max() > _LOG_RANGE * len(names)
        proven = impossible or share**excursions < level / len(names)
        # Where the log posterior is known, it says what is absurd.
        absurd = (name == LP or LP not in names) and excess.max() > (_ABSURD + np.log(len(names))) * scale
        if proven or absurd:
            chain, draw = np.unravel_index(excess.argmax(), excess.shape)
            yield FarDraws(this, that, name, far, (int(chain), int(draw)), bool(proven))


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
    least = _LEAST_IN_DENSITY if is_density else _LEAST_IN_DISTANCE
    return mine - tail[-1], max(float(tail.mean() - tail[0]), least)
