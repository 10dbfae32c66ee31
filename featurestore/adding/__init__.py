"""`add`: a folder and its labels, recorded in the store."""
