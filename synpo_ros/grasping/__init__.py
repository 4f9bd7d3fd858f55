"""Grasp frames on a model, and the choice among them."""
