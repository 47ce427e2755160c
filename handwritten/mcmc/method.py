"""The choices that make one Metropolis sampler differ from another."""

from dataclasses import dataclass

from ppl_mixture.support.errors import number_between, whole_number

MAX_THIN = 1_000_000


@dataclass(frozen=True)
class Method:
    fitted: bool = True
    """Mix in proposals from a t distribution that warm-up fits. Otherwise the random walk is alone."""
    proposal_variance: float | None = None
    """A random walk with steps N(0, proposal_variance I). None: a covariance that warm-up learns."""
    target_acceptance: float | None = None
    """What warm-up tunes the walk's step size to. None: the optimum, unless the variance is given."""
    power: float = 1.0
    hottest: float | None = None
    """The lowest power of a tempering ladder, as a share of `power`. None: no ladder."""
    thin: int | None = None
    """Iterations to a draw. None: as many as warm-up finds are needed, or 1 for a lone random walk."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", number_between("power", self.power, 0))
        for name, high in (("proposal_variance", float("inf")), ("target_acceptance", 1), ("hottest", 1)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, number_between(name, getattr(self, name), 0, high))
        if self.thin is not None:
            object.__setattr__(self, "thin", whole_number("thin", self.thin, 1, MAX_THIN))

    def acceptance_goal(self, dimension: int) -> float:
        """NaN if the step size is fixed. The optimum falls from 0.44 in one dimension to 0.234 in many."""
        if self.target_acceptance is not None:
            return self.target_acceptance
        return float("nan") if self.proposal_variance is not None else 0.234 + 0.206 / dimension
