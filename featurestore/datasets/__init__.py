"""A folder or a label table to rows of hash, path, label, group and split."""
