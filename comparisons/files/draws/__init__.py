"""Draws as other programs write them."""
