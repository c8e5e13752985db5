"""Writing results and training rows to the user's files."""
