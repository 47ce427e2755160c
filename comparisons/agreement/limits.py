"""The limits that a verdict rests on."""

# In posterior sd: by default, "agree" rules out any difference above this.
TOLERANCE = 0.25
# By default, the chance that right runs are said to disagree.
LEVEL = 0.002
# The usual gates, for rank-normalised split R-hat and for bulk and tail ESS.
RHAT_LIMIT, MINIMUM_ESS = 1.01, 400
# A run fails with more divergent transitions than this share. Our fit of a user's model has tried every
# remedy, so that a smaller share marks a place that it cannot enter.
MAX_DIVERGENT_SHARE, MAX_DIVERGENT_SHARE_OF_A_FIT = 0.01, 0.002
# Past this R-hat, chains are apart, and not just slow.
RHAT_APART = 1.3
# In tolerances: a reference that is a little off can explain a difference up to this size.
SMALL = 2
# A difference and its simultaneous interval together stay within about this many Monte Carlo errors.
_ERRORS_TO_FIT = 6.6


def ess_to_resolve(tolerance: float) -> float:
    """The ESS that each of two right runs needs for all their intervals to lie within `tolerance`."""
    return 2 * (_ERRORS_TO_FIT / tolerance) ** 2
