"""`audit`: what could flatter a score."""
