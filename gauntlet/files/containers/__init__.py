"""Containers: from the bytes of a file or folder to records, whatever their columns mean."""
