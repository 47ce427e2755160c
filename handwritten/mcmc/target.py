"""What the Metropolis code needs to know about a distribution."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from ppl_mixture.support.compiling import compiled
from ppl_mixture.support.errors import InputError

type LogDensity = Callable[[np.ndarray, Any], tuple[float, float]]
type Proposal = Callable[[int, np.ndarray, np.ndarray, float, Any, np.random.Generator], float]


class OwnMove(NamedTuple):
    """A proposal that knows the model."""

    share: float
    """How often to try it, relative to the others."""
    between_modes: bool = False
    """Such a move is worth trying even if it is seldom accepted."""


@compiled
def _no_proposal(
    kind: int,
    position: np.ndarray,
    candidate: np.ndarray,
    power: float,
    context: Any,
    rng: np.random.Generator,
) -> float:
    return -np.inf


@dataclass(frozen=True, eq=False)
class Target:
    """A distribution over float64 vectors.

    `log_density(position, context)` is compiled, and returns the log prior and the log likelihood;
    tempering acts on the second. `context` holds the data, usually as a NamedTuple of arrays.
    The first `dimension` entries of a position are continuous; only own moves change any others.
    `propose(kind, position, candidate, power, context, rng)` makes own move number `kind`: it fills
    `candidate` and returns the log Hastings ratio.
    """

    log_density: LogDensity
    context: Any
    dimension: int
    propose: Proposal = _no_proposal
    own_moves: tuple[OwnMove, ...] = ()
    watched: int | None = None
    """How many entries of a position must mix, counted from the first. None: all."""
    thread_safe: bool = True
    context_type: Any = None
    """Its Numba type, where Numba would infer another."""
    _bound: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def bind(self, kernel: Any, *arguments: Any) -> Callable[..., Any]:
        """`kernel(log_density, propose, context, *arguments)`, for any arguments typed like these.

        The two functions go in as pointers. Numba cannot cache a kernel that is specialised to a function.
        """
        if kernel not in self._bound:
            if "functions" not in self._bound:
                self._bound["functions"] = _function_types(self.context_type or numba.typeof(self.context))
            entry = kernel.compile((*self._bound["functions"], *map(numba.typeof, arguments)))
            fixed = self.log_density, self.propose, self.context
            self._bound[kernel] = lambda *arguments: entry(*fixed, *arguments)
        bound: Callable[..., Any] = self._bound[kernel]
        return bound

    def evaluate(self, positions: np.ndarray, power: float = 1.0) -> np.ndarray:
        """The log density at each row, with NaN as minus infinity."""
        positions = np.array(positions, dtype=float, order="C", ndmin=2)
        values = np.empty(len(positions))
        self.bind(_evaluate, positions, 1.0, values)(positions, float(power), values)
        return np.where(np.isnan(values), -np.inf, values)

    def require_finite(self, starts: np.ndarray) -> None:
        if (outside := ~np.isfinite(self.evaluate(starts))).any():
            raise InputError(
                "The log density is not finite at the start "
                f"{starts[outside][0, : self.dimension].tolist()}. "
                "Start inside the distribution's support."
            )


def _function_types(context: Any) -> tuple[Any, Any, Any]:
    vector, real = types.float64[::1], types.float64
    density = types.UniTuple(real, 2)(vector, context)
    proposal = real(types.int64, vector, vector, real, context, types.npy_rng)
    return types.FunctionType(density), types.FunctionType(proposal), context


@compiled
def _evaluate(
    log_density: LogDensity, _: Proposal, context: Any, positions: np.ndarray, power: float, out: np.ndarray
) -> None:
    for i in range(len(positions)):
        log_prior, log_likelihood = log_density(positions[i], context)
        out[i] = log_prior + power * log_likelihood
