"""Datasets that seeded generators make without a download."""
