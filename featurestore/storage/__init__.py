"""The Zarr store: feature sets, datasets, trained networks and runs."""
