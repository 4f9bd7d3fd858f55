"""Training of the `synponet` method."""
