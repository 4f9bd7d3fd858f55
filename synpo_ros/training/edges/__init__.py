"""Training of the `edges` method."""
