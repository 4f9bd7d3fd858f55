"""Timings of estimation, beside those of other libraries."""
