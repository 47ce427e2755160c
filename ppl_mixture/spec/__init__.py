"""What the models are: descriptions only."""
