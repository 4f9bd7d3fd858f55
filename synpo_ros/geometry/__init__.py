"""Meshes, cameras, poses and symmetries."""
