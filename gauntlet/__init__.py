"""Datasets and suites."""
