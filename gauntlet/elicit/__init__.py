"""Datasets made of a model's own replies, labelled against what it believes."""
