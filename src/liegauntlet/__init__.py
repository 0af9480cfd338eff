"""A benchmarking harness for LLM lie detectors."""
