"""Finding the step to which data were rounded."""

import math

import numpy as np

# Ties that this many points do not show shift a variance by under 0.1 posterior sd, at any n.
_SAMPLE = 40_000
# A grid matters once some value occurs sqrt(n) / 2 times, and at least this often. Fewer ties arise by chance
# in short lists; a normal that is rounded more finely has a variance that is off by under 0.01 posterior sd.
_FEWEST_TIES = 4
# Values closer than this share of the data's spread are one value, which arithmetic has blurred.
_FLOAT_NOISE = 1e-8
# In steps: whole inches, written in centimetres to one decimal, lie up to this far from their grid.
_OFF_GRID = 0.04
# A few values that were imputed, or typed with another digit, do not undo the grid of the rest.
_STRAY_SHARE = 0.05
# A grid on which neighbouring values typically lie more steps apart than this is too fine to matter.
_MOST_STEPS_TO_A_GAP = 10
# A step this near to a number of three digits is that number, as a person would have chosen it.
_AS_TYPED = 1e-5


def find_step(x: np.ndarray) -> float:
    """The step of the grid that the data `x` lie on, or 0 if there is none that is coarse enough to matter.

    The grid may have any step and any offset, so the result follows the data's units.
    """
    values, counts = _tallied(np.sort(x[:: math.ceil(len(x) / _SAMPLE)]))
    # Any two values lie on a grid.
    if len(values) < 3 or counts.max() < max(_FEWEST_TIES, math.sqrt(counts.sum()) / 2):
        return 0.0
    offsets = values - values[counts.argmax()]
    gap = np.quantile(
        np.diff(values), 0.5, weights=np.minimum(counts[1:], counts[:-1]), method="inverted_cdf"
    )
    for steps in range(1, _MOST_STEPS_TO_A_GAP + 1):
        step = _sharpened(gap / steps, offsets)
        on_grid = np.abs(offsets / step - np.round(offsets / step)) <= _OFF_GRID
        if on_grid.sum() >= 3 and counts[~on_grid].sum() <= _STRAY_SHARE * counts.sum():
            as_typed = float(f"{step:.3g}")
            return as_typed if math.isclose(step, as_typed, rel_tol=_AS_TYPED) else step
    return 0.0


def on_grid_of(x: np.ndarray) -> float:
    """A value that lies on the grid of the rounded data `x`, as a stray one would not: the most frequent."""
    values, counts = np.unique(x[:: math.ceil(len(x) / _SAMPLE)], return_counts=True)
    return float(values[counts.argmax()])


def _tallied(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values that differ by more than floating-point noise, and how often each occurs."""
    tail = int(_STRAY_SHARE * len(ordered))
    noise = _FLOAT_NOISE * (ordered[-1 - tail] - ordered[tail]) + 2 * np.spacing(np.abs(ordered[1:]))
    firsts = np.flatnonzero(np.append(True, np.diff(ordered) > noise))
    return ordered[firsts], np.diff(firsts, append=len(ordered))


def _sharpened(step: float, offsets: np.ndarray) -> float:
    """A rough step counts the cells out to twice as far each time, and the farther values sharpen it."""
    for reach in 2.0 ** np.arange(1, math.log2(np.abs(offsets).max() / step) + 2):
        cells = np.round(offsets / step)
        used = (reach / 2 < np.abs(cells)) & (np.abs(cells) <= reach)
        used &= np.abs(offsets / step - cells) < 3 * _OFF_GRID
        if used.sum() >= 2:
            step = np.median(offsets[used] / cells[used])
    return float(step)
