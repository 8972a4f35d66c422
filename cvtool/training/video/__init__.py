"""Training on videos: masked pre-training, and action recognition."""
