"""Rough poses from labelled cells, by RANSAC or by regression."""
