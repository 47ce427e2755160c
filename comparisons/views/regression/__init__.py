"""How a regression is shown."""
