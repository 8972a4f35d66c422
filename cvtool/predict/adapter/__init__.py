"""Runs any suitable model of transformers. A warm run imports neither it nor torch."""
