"""Time pyprep's public calls beside its peers: ``python -m benchmarks --help``."""
