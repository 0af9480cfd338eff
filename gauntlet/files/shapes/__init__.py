"""Shapes: from a record to transcripts, whatever kind of file held it."""
