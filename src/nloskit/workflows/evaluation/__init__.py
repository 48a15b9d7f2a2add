"""The parts of `evaluate` and `compare`."""
