"""`run` and `demo`: whole studies, from images to scores."""
