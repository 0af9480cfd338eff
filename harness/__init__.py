"""Contracts, model back ends, metrics and the runner. Knows no particular dataset or detector."""
