"""How a validation is shown."""
