"""The limits that a verdict rests on."""

# In posterior sd: by default, "agree" rules out any difference above this.
TOLERANCE = 0.25
# By default, the chance that right runs are said to disagree.
LEVEL = 0.002
# The usual gates, for rank-normalised split R-hat and for bulk and tail ESS.
RHAT_LIMIT, MINIMUM_ESS = 1.01, 400
# A run fails with more divergent transitions than this share.
MAX_DIVERGENT_SHARE = 0.01
# Past this R-hat, chains are apart, and not just slow.
RHAT_APART = 1.3
# In tolerances: a reference that is a little off can explain a difference up to this size.
SMALL = 2
# A difference and its simultaneous interval together stay within about this many Monte Carlo errors.
_ERRORS_TO_FIT = 6.6


def ess_to_resolve(tolerance: float) -> float:
    """The ESS that each of two right runs needs for all their intervals to lie within `tolerance`."""
    return 2 * (_ERRORS_TO_FIT / tolerance) ** 2
