"""From a model's name to records."""
