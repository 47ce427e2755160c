"""Take a log-density term apart into its summands.

PyMC gives a time series one number. Its summands show that each value meets only its neighbours.
"""

from collections.abc import Iterator
from typing import Any

import pytensor.scalar as ps
from pytensor.tensor.math import Sum


def pieces_of(term: Any) -> dict[str, Any]:
    """Arrays whose elements, all together, add up to the term."""
    return {str(index): piece for index, piece in enumerate(_summands(term))}


def _summands(term: Any) -> Iterator[Any]:
    op, parts = (term.owner.op, term.owner.inputs) if term.owner else (None, [])
    adds = isinstance(getattr(op, "scalar_op", None), ps.Add) and term.ndim == 0
    if isinstance(op, Sum) or adds:
        for part in parts:
            yield from _summands(part)
    else:
        yield term
