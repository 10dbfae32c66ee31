"""Pixels to vectors: networks, handcrafted descriptors and the survey."""
