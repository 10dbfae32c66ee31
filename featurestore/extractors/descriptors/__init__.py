"""One handcrafted descriptor per file. `extractors.backbones` gives them their names."""
