"""How many components a mixture needs."""
