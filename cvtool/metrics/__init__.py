"""Scores for predicted records against true ones. `scoring.score` is the way in."""
