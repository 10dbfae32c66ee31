"""`evaluate`, which is stage two: sweeps and scores, from the store alone."""
