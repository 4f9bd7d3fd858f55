"""Seeded synthetic scenes and the sensors that see them."""
