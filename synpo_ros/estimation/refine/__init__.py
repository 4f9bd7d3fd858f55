"""Gauss-Newton refinement of a pose on depth and image edges."""
