"""The back end on torch and transformers."""
