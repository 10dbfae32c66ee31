"""Stage two: sweeps, scores and audits, from the store alone."""
