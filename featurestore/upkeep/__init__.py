"""`ls`, `rm`, `sync`, `verify` and `compact`: looking after a store."""
