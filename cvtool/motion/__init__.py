"""Motion from the vectors that a video codec has already worked out: raw, as grids, as events."""
