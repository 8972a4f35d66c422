"""One training loop, and one small file per task that supplies its data, model, loss and score."""
