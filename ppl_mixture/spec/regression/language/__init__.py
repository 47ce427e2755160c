"""R's expressions: their grammar, vectors and functions. Nothing here hands text to Python to run."""
