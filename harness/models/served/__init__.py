"""Models behind an OpenAI-style server."""
