"""After the whole sweep has failed: which block is to blame?"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from comparisons.validation.invariance.betting import Pool
from comparisons.validation.invariance.impossible_values import Fault
from comparisons.validation.invariance.trial import LeftTransform, Trial
from comparisons.validation.samplers.protocol import Stopped
from comparisons.validation.samplers.sweep import Sweep

_CLEAR = 5.0
"""The verdict is in, so a large z will do here."""

type Names = list[str | None]


@dataclass(frozen=True)
class Location:
    faulty: dict[str, Pool]
    """The blocks that are wrong on their own, the clearest first."""
    findings: dict[str, str]
    """What each of the others showed."""
    together: tuple[str, ...] = ()
    """Blocks that the faulty one cannot be run without, and that may hold the fault as well."""


def locate(trial: Trial, sweep: Sweep, failed: Pool) -> Location:
    """Try each block alone, until one fails clearly."""
    names = list(sweep.blocks)
    helpers = _helpers(trial, sweep)
    pools = {
        name: Pool(trial, failed.length, sweep.only([h for h in names[:index] if h in helpers] + [name]))
        for index, name in enumerate(names)
        if name not in helpers
    }
    findings = {str(name): "changes no variable of the model, so it runs with the others" for name in helpers}
    most = max(1_000, 8 * failed.size)
    faulty: dict[str, Pool] = {}
    while pools and not faulty and (size := max(pool.size for pool in pools.values())) < most:
        for name, pool in list(pools.items()):
            if not _grown(pool, max(40, size)):
                findings[str(name)] = "cannot run alone"
                del pools[name]
        for name in sorted(pools, key=lambda name: -pools[name].worst):
            if pools[name].worst >= _CLEAR:
                pool = pools.pop(name)
                if mender := _mended_by(trial, sweep, name, pool, max(pool.size, failed.size)):
                    findings[str(name)] = f"right together with `{mender}`, like a collapsed draw"
                else:
                    faulty[str(name)] = pool
    findings |= {str(name): f"no fault in {pool.size:,} replicates" for name, pool in pools.items()}
    if not (helpers and faulty) or any(_reads_helpers(trial, sweep, name) for name in pools):
        return Location(faulty, findings)
    # No other block vouches for the helpers. If several fail after them, they are the common cause.
    first, pool = next(iter(faulty.items()))
    if len(faulty) > 1:
        return Location({str(helpers[0]): pool}, dict.fromkeys(faulty, "fails after it"))
    if not _reads_helpers(trial, sweep, first):
        return Location(faulty, findings)
    return Location(faulty, findings, together=tuple(str(name) for name in helpers))


def _reads_helpers(trial: Trial, sweep: Sweep, name: str | None) -> bool:
    return isinstance(sweep.only([name])(trial.task(trial.draw(1), 1)), Stopped)


def _grown(pool: Pool, size: int) -> bool:
    with suppress(Fault, LeftTransform):
        while size > 0:
            pool.grow(min(size, 2_000))
            size -= 2_000
        return True
    return False


def _helpers(trial: Trial, sweep: Sweep) -> Names:
    """Blocks that only set entries of their own, such as allocations that the model sums out."""
    trail = sweep.trail(trial.task(trial.draw(1), 1), 0)
    adders = [name for (_, old), (name, new) in pairwise(trail) if new.keys() - old.keys()]
    helpers: Names = []
    for name in adders:
        pool = Pool(trial, 4, sweep.only([*helpers, name]))
        if _grown(pool, 16) and not pool.changed:
            helpers.append(name)
    return helpers


def _mended_by(trial: Trial, sweep: Sweep, name: str | None, alone: Pool, size: int) -> str | None:
    """A collapsed draw is wrong alone, and right with the redraw of what it integrated out."""
    names = list(sweep.blocks)
    assert isinstance(alone.sampler, Sweep)
    group = list(alone.sampler.blocks)
    for follower in names[names.index(name) + 1 :]:
        group.append(follower)
        if len(group) == len(names):
            break
        pool = Pool(trial, alone.length, sweep.only(group))
        while pool.size < 8 * size and pool.worst < _CLEAR:
            if not _grown(pool, max(size, pool.size)):
                return None
        if pool.worst < _CLEAR - 1:
            return follower
    return None
