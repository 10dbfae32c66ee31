"""`extract`, which is stage one: find what is missing, compute it and commit it."""
