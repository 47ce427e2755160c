"""Draws against each other, or against a PyMC model. `comparisons.compare` adds the mixtures."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from comparisons.agreement.judging import judge
from comparisons.agreement.matching import in_common
from comparisons.agreement.references import against_reference, matched_to
from comparisons.agreement.results import Comparison
from comparisons.agreement.rounding import rounded_alike
from comparisons.draws.reading import as_run
from comparisons.draws.runs import Run, Shapes


def compare_draws(
    draws: Mapping[str, Any], model: Any, *, tolerance: float, level: float, seed: int
) -> Comparison:
    """Draws by name, against a `pm.Model` that is fitted here or, with None, against each other."""

    def read(shapes: Shapes | None) -> list[Run]:
        return [as_run(name, one, shapes=shapes) for name, one in draws.items()]

    if model is None:
        return judge(rounded_alike(in_common(read(None))), tolerance, level)
    return against_pymc(read, model, tolerance, level, seed)


def against_pymc(
    read: Callable[[Shapes], Sequence[Run]], model: Any, tolerance: float, level: float, seed: int
) -> Comparison:
    """`read` gives the runs, once it is told the shapes of the model's variables."""
    from comparisons.agreement.model_view import ModelReference  # loads PyMC

    reference = ModelReference(model)
    matched = matched_to(read(reference.shapes), reference, reference.axes)
    reference.consider(matched, seed)
    return against_reference(matched, reference, tolerance, level, seed)
