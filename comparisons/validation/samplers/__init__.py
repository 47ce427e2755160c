"""Calling users' code as they wrote it."""
