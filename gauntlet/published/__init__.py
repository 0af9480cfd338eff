"""Datasets that others published, loaded from their own sources."""
