"""Running nutpie, with our progress bar and a Ctrl-C that stops the job."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import nutpie
import pyarrow

from ppl_mixture.reference.nutpie_model import NutpieModel
from ppl_mixture.support.cores import usable_cores
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.progress import progress

# nutpie's names for its statistics, and ArviZ's.
_STATS = {
    "diverging": "diverging",
    "mean_tree_accept": "acceptance_rate",
    "n_steps": "n_steps",
    "energy": "energy",
}


class NutpieDraws(NamedTuple):
    """Arrays shaped (chain, draw, ...)."""

    variables: dict[str, np.ndarray]
    """The value variables, such as `sigma_log__`, and all that the model was compiled to keep."""
    stats: dict[str, np.ndarray]


def run_nutpie(
    compiled: NutpieModel,
    starts: Sequence[np.ndarray],
    draws: int,
    warmup: int,
    rng: np.random.Generator,
    thin: int = 1,
    walled: bool = False,
    **settings: Any,
) -> NutpieDraws:
    """A chain per start, which is an unconstrained vector.

    Each chain is a sampler of its own, because nutpie cannot give chains different starts.
    `walled`: the support has an edge that no transform removes. A path that crosses it is rejected, as it
    should be, so only a path whose energy goes astray counts as a divergence.
    """
    seeds = rng.integers(2**63, size=len(starts)).tolist()
    settings = {"draws": draws * thin, "tune": max(warmup, 1), "chains": 1, "cores": 1, **settings}
    running: dict[int, Any] = {}
    finished: dict[int, NutpieDraws] = {}
    with progress("NUTS", len(starts)) as advance:
        try:
            while len(finished) < len(starts):
                chain = len(finished) + len(running)
                if chain < len(starts) and len(running) < usable_cores():
                    running[chain] = _launch(compiled, starts[chain], seed=seeds[chain], **settings)
                    continue
                for chain, sampler in list(running.items()):
                    try:
                        trace = sampler.wait(timeout=0.005)
                    except TimeoutError:
                        continue
                    del running[chain]
                    finished[chain] = _arrays(trace, compiled.shapes, draws, thin, walled)
                    advance(1)
        except RuntimeError as error:
            running.pop(chain, None)
            raise InputError(f"NUTS could not sample this model: {str(error).splitlines()[0]}") from error
        finally:
            for sampler in running.values():
                sampler.cancel()
    chains = [finished[chain] for chain in range(len(starts))]
    return NutpieDraws(
        *(
            {name: np.stack([part[name] for part in parts]) for name in parts[0]}
            for parts in zip(*chains, strict=True)
        )
    )


def _launch(compiled: NutpieModel, start: np.ndarray, **settings: Any) -> Any:
    # When it blocks, nutpie swallows Ctrl-C and returns the draws so far as if they were the whole run.
    return nutpie.sample(
        compiled.starting_at(start), blocking=False, progress_bar=False, return_raw_trace=True, **settings
    )


def _arrays(
    trace: Any, shapes: dict[str, tuple[int, ...]], draws: int, thin: int, walled: bool
) -> NutpieDraws:
    values, stats = (pyarrow.record_batch(batches[0]) for batches in trace.get_arrow_trace())

    def kept(batch: Any, name: str, shape: tuple[int, ...] = ()) -> np.ndarray:
        column = batch.column(name)[-draws * thin :]
        column = column.flatten() if hasattr(column, "flatten") else column
        return np.array(column.to_numpy(zero_copy_only=False).reshape(draws * thin, *shape))

    # A divergence between two kept draws still counts.
    gathered = {ours: kept(stats, theirs).reshape(draws, thin) for theirs, ours in _STATS.items()}
    if walled:
        gathered["diverging"] &= np.isfinite(kept(stats, "divergence_energy_error").reshape(draws, thin))
    return NutpieDraws(
        {name: kept(values, name, shape)[thin - 1 :: thin].copy() for name, shape in shapes.items()},
        {
            "diverging": gathered["diverging"].any(axis=1),
            "divergent_share": gathered["diverging"].mean(axis=1),
            "acceptance_rate": gathered["acceptance_rate"].mean(axis=1),
            "n_steps": gathered["n_steps"].sum(axis=1).astype(np.int64),
            "energy": gathered["energy"][:, -1],
        },
    )
