"""The one-column normal family: all of the hand-written side that knows of means and variances."""
