"""Training of the one verifier that serves all objects."""
