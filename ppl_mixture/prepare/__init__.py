"""What both the PyMC side and the hand-written side need before they sample."""
