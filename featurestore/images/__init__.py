"""Bytes to pixels: the one place that knows file formats."""
