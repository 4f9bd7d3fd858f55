"""Pose errors, recall and reports."""
