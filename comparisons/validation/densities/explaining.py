"""What explains the difference between a hand-written density and the model's."""

import numpy as np

from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values, flat

_GENERAL_CAUSES = (
    "Usual causes: a variance, a precision and a standard deviation mixed up; a rate for a scale; a "
    "normalising constant that was dropped although it depends on this variable; a wrong count."
)


def cause_of(
    target: TargetModel, name: str, first: Values, second: Values, error: np.ndarray, allowed: np.ndarray
) -> str:
    """Is the error a multiple of something that we know?"""
    if not np.isfinite(error).all():
        return (
            "It is not finite at a state that the model allows. Usual causes: a wrong bound; the "
            "logarithm of 0, or of a product or a factorial that is out of range."
        )
    ends = [target.terms(side) for side in (first, second)]
    parts = {f"the term of `{term}`": ends[1][term] - ends[0][term] for term in ends[0]}
    if sum(part.any() for part in parts.values()) > 1:
        parts["the whole log density"] = np.sum(list(parts.values()), axis=0)
    if target.variables[name].kind in ("positive", "probability"):
        logs = [flat(np.log(side[name])).sum(axis=1) for side in (first, second)]
        parts[f"log({name})"] = logs[1] - logs[0]
    for label, part in parts.items():
        factor = float(np.median(error[part != 0] / part[part != 0])) if part.any() else 0.0
        if (np.abs(error - factor * part) > 10 * allowed).any():
            continue
        if label.startswith("log("):
            return (
                f"Yours has {factor:+.4g} * {label} more than the model's. Usual causes: a Jacobian, "
                "which does not "
                "belong on the natural scale; a dropped normalising constant; a wrong count in a "
                "shape parameter."
            )
        described = {-1.0: "is missing", 1.0: "is counted twice", -2.0: "has the wrong sign"}
        return (
            f"The difference is explained if {label} "
            f"{described.get(round(factor, 4), f'is multiplied by {1 + factor:.4g}')}."
        )
    return _GENERAL_CAUSES
