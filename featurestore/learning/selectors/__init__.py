"""One selector per file. `learning.registry` gives them their names."""
