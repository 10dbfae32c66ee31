"""Speed and memory, each beside its fastest peer. Run `python -m benchmarks --help`."""
