"""Whole jobs: the mixture's, choosing K, and regression."""
