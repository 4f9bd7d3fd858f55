"""Metrics, data sets, reports and benchmarks."""
