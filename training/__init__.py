"""Training under a detector's oversight (SOLiD), and other uses of the same loop."""
