"""The training data that published probes were fitted on. Their label is the instruction, not what was said."""
