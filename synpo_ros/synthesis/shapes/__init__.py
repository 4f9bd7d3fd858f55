"""Procedural shapes: clutter, and the parts from which the shipped networks learn."""
