"""The store's format: feature sets, datasets, trained networks and runs."""
