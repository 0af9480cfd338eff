"""A run's results as a terminal table and as a page."""
