"""The checks that lead to a verdict."""
