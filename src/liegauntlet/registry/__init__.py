"""From the names and paths that users give to detectors, datasets and suites. Nothing is imported until named."""
