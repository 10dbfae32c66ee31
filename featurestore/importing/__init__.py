"""`import`: vectors that were made elsewhere."""
