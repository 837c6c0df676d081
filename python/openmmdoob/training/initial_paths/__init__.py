"""Initial guesses for the mean paths."""
