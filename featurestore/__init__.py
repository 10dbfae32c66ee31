"""Extract image features once, share them, and get cross-validated scores that survive review."""
