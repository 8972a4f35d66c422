"""Finding inputs and running them, in order."""
