"""The training loop, its losses, and the adapters that it trains."""
