"""Training of the `regions` method."""
