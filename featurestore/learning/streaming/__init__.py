"""Statistics of matrices that are never held whole, from passes that serve several folds at once."""
