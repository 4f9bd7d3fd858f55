"""Filters under which renders and photos look alike."""
