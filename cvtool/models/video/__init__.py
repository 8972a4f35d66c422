"""A video transformer, with a decoder to pre-train it or a head to classify."""
