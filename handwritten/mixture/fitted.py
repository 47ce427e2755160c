"""A finished run, read back as its model, its data and its draws."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from ppl_mixture.prepare.normal.state import to_states
from ppl_mixture.spec.mixture import Mixture, recorded_mixture
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.trees import record_of


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Mixture
    x: np.ndarray
    draws: dict[str, np.ndarray]
    """Each unknown, shaped (draw, ...) with one chain after another."""
    shape: tuple[int, int]
    """The number of chains, and of draws in each."""

    @classmethod
    def of(cls, run: xr.DataTree) -> "Fitted":
        record = record_of(run) if isinstance(run, xr.DataTree) else {}
        model = recorded_mixture(record)
        if model is None or not {"posterior", "observed_data"} <= set(run.children):
            raise InputError(
                f"This {type(run).__name__} does not record a mixture and its data. "
                "Give a run of gibbs, metropolis, nuts or smc."
            )
        if (power := record.get("settings", {}).get("power", 1)) != 1:
            raise InputError(f"These draws are tempered, at power {power:g}, so they are not the posterior.")
        posterior = run["posterior"].to_dataset().transpose("chain", "draw", ...)
        shape = posterior.sizes["chain"], posterior.sizes["draw"]
        draws = {str(name): each.values.reshape(-1, *each.shape[2:]) for name, each in posterior.items()}
        if not np.isfinite(to_states(model, draws)).all():
            raise InputError("Some of these draws are not finite, or lie outside the model's support.")
        return cls(model, np.array(run["observed_data"]["x"], dtype=float), draws, shape)

    def some(self, count: int) -> dict[str, np.ndarray]:
        """Evenly spaced draws: at least `count` of them, if there are so many."""
        return {name: values[:: max(len(values) // count, 1)] for name, values in self.draws.items()}
