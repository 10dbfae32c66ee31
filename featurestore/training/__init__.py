"""`train`: a network for each fold."""
