"""The analyses of a mixture that use both sides."""
