"""Stage one: find what is missing, compute it and commit it."""
