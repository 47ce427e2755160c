"""Draws against each other, or against a PyMC model. `comparisons.compare` adds the mixtures."""

from collections.abc import Mapping
from typing import Any

from comparisons.agreement.judging import judge
from comparisons.agreement.match.names import in_common
from comparisons.agreement.pymc_reference import ModelReference
from comparisons.agreement.references import against_reference
from comparisons.agreement.results import Comparison
from comparisons.draws.reading import as_run


def compare_draws(
    draws: Mapping[str, Any], model: Any, *, tolerance: float, level: float, seed: int
) -> Comparison:
    """Draws by name, against a `pm.Model` that is fitted here or, with None, against each other."""
    if model is None:
        return judge(in_common([as_run(name, one) for name, one in draws.items()]), tolerance, level)
    reference = ModelReference(model)
    runs = [as_run(name, one, shapes=reference.shapes) for name, one in draws.items()]
    return against_reference(runs, reference, tolerance, level, seed)
