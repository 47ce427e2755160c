"""After the whole sweep has failed: which block is to blame?"""

from dataclasses import dataclass
from itertools import pairwise

from comparisons.validation.invariance.betting import Pool
from comparisons.validation.invariance.trial import Trial

_CLEAR = 5.0
"""The verdict is in, so a large z will do here."""


@dataclass(frozen=True)
class Location:
    faulty: dict[str, Pool]
    """The blocks that are wrong on their own, the clearest first."""
    findings: dict[str, str]
    """What each of the others showed."""
    together: tuple[str, ...] = ()
    """Blocks that the faulty one cannot be run without, and that may hold the fault as well."""


def locate(trial: Trial, failed: Pool) -> Location:
    """Try each block alone, until one fails clearly."""
    sweep, names, helpers = trial.sampler, list(trial.sampler.blocks), _helpers(trial)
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
            if not pool.try_to_grow(max(40, size)):
                findings[str(name)] = "cannot run alone"
                del pools[name]
        for name in sorted(pools, key=lambda name: -pools[name].worst):
            if pools[name].worst >= _CLEAR:
                pool = pools.pop(name)
                if mender := _mended_by(trial, name, pool, max(pool.size, failed.size)):
                    findings[str(name)] = f"right together with `{mender}`, like a collapsed draw"
                else:
                    faulty[str(name)] = pool
    findings |= {str(name): f"no fault in {pool.size:,} replicates" for name, pool in pools.items()}
    if not (helpers and faulty) or any(_reads_helpers(trial, name) for name in pools):
        return Location(faulty, findings)
    # No other block vouches for the helpers. If several fail after them, they are the common cause.
    first, pool = next(iter(faulty.items()))
    if len(faulty) > 1:
        return Location({str(helpers[0]): pool}, dict.fromkeys(faulty, "fails after it"))
    return Location(faulty, findings, tuple(map(str, helpers)) if _reads_helpers(trial, first) else ())


def _reads_helpers(trial: Trial, name: str | None) -> bool:
    return not trial.sampler.only([name]).attempt(trial.task(trial.draw(1), 1))


def _helpers(trial: Trial) -> list[str | None]:
    """Blocks that only set entries of their own, such as allocations that the model sums out."""
    trail = trial.sampler.trail(trial.task(trial.draw(1), 1), 0)
    adders = [name for (_, old), (name, new) in pairwise(trail) if new.keys() - old.keys()]
    helpers: list[str | None] = []
    for name in adders:
        pool = Pool(trial, 4, trial.sampler.only([*helpers, name]))
        if pool.try_to_grow(16) and not pool.changed:
            helpers.append(name)
    return helpers


def _mended_by(trial: Trial, name: str | None, alone: Pool, size: int) -> str | None:
    """A collapsed draw is wrong alone, and right with the redraw of what it integrated out."""
    names, group = trial.sampler.blocks, list(alone.sampler.blocks)
    for follower in names[names.index(name) + 1 :]:
        group.append(follower)
        if len(group) == len(names):
            break
        pool = Pool(trial, alone.length, trial.sampler.only(group))
        while pool.size < 8 * size and pool.worst < _CLEAR:
            if not pool.try_to_grow(max(size, pool.size)):
                return None
        if pool.worst < _CLEAR - 1:
            return follower
    return None


def block_that_sets(trial: Trial, variable: str) -> str | None:
    for name in trial.sampler.blocks:
        pool = Pool(trial, 8, trial.sampler.only([name]))
        if pool.try_to_grow(8) and variable in pool.changed:
            return name
    return variable if variable in trial.sampler.blocks else None
