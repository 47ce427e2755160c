"""What the gates and tests found, before any verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comparisons.agreement.gate import sanity
from comparisons.agreement.gate.own import own_gates, pooled_gates
from comparisons.agreement.gate.repeats import with_copies_counted
from comparisons.agreement.results import Diagnosis
from comparisons.agreement.test.differences import find_differences
from comparisons.draws.precision import same_constant
from comparisons.draws.runs import Run
from comparisons.verdict import Verdict

type Ruling = tuple[Verdict, str, str]
"""The verdict, its reason, and what to do next."""
type Quantities = Mapping[str, Mapping[str, np.ndarray]]
"""By run, and then by name."""

# Of the error rate, this share goes to the test of far draws.
_TAILS_SHARE = 0.05


@dataclass(frozen=True)
class Evidence:
    runs: Mapping[str, Run]
    quantities: Quantities
    """Of the runs that can be tested."""
    combinations: Quantities
    """What the joint tests derived from the quantities."""
    names: Sequence[str]
    """The quantities that were tested."""
    fixed: Sequence[str]
    diagnoses: Mapping[str, Diagnosis]
    pooled: pd.DataFrame
    differences: pd.DataFrame
    tolerance: float
    tails_level: float

    def frozen_in(self, name: str) -> list[str]:
        """The quantities that are constant in this run, although another run shows that they are not."""
        others = [found for other, found in self.quantities.items() if other != name]
        return [
            quantity
            for quantity, draws in self.quantities.get(name, {}).items()
            if sanity.is_constant(draws)
            and quantity not in self.fixed
            and any(
                quantity in found and (found[quantity] != draws.flat[0]).mean() > 0.02 for found in others
            )
        ]

    @property
    def sound(self) -> list[str]:
        """The runs whose Monte Carlo errors can be believed."""
        return [name for name, found in self.diagnoses.items() if found.passed and not self.frozen_in(name)]


def gather(runs: Sequence[Run], tolerance: float, level: float) -> Evidence:
    quantities = {run.name: run.quantities() for run in runs if run.finite and not run.outside}
    usable = {
        name: found
        for name, found in quantities.items()
        if not (sanity.too_short(found) or sanity.not_finite(found))
    }
    runs = [with_copies_counted(run, usable) for run in runs]
    diagnoses = {run.name: own_gates(run) for run in runs}
    shared = [
        name for name in next(iter(usable.values()), ()) if all(name in found for found in usable.values())
    ]
    fixed = [name for name in shared if same_constant([found[name] for found in usable.values()])]
    names = [name for name in shared if name not in fixed] if len(usable) > 1 else []
    ess = [max(diagnoses[name].smallest_ess, 1.0) for name in usable]
    most_ess = [run.most_ess or np.inf for run in runs if run.name in usable]
    differences, combinations = find_differences(usable, names, level * (1 - _TAILS_SHARE), ess, most_ess)
    pooled = pooled_gates(list(usable.values()), [diagnoses[name] for name in usable], names)
    return Evidence(
        {run.name: run for run in runs},
        usable,
        combinations,
        names,
        fixed,
        diagnoses,
        pooled,
        differences,
        tolerance,
        level * _TAILS_SHARE,
    )
