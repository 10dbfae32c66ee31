"""`fit`, `predict` and `similar`: what a run or a dataset says of new images."""
