"""One classifier per file. `learning.registry` gives them their names."""
