"""How runs, and a comparison of them, are shown."""
