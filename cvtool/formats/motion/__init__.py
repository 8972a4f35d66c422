"""The formats of `cvtool mvextract`."""
