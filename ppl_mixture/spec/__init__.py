"""What a model is, apart from any way to fit it."""
