"""Which images are copies of one another, from what the store holds of them."""
