"""Does a hand-written log density, or a full conditional, equal the model's? No statistics are needed."""
