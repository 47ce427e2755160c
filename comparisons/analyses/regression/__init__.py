"""Regressions judged and shown: the closed form, the cross-check, tables and plots."""
