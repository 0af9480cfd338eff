"""Each kind of work, as liegauntlet does it and as a peer does. `speed.py` runs them."""
