"""What detectors may ask of a model, and the back ends that answer."""
