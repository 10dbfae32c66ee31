"""`add`: images and their labels, recorded in the store."""
