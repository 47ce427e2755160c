"""Posteriors that need no sampling."""
