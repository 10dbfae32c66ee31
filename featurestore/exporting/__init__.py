"""`export`: features for other programs."""
