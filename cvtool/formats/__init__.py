"""One file per format, and the drawing that the picture formats share."""
