"""What a regression is: its formula, its design matrix, its family and its prior."""
