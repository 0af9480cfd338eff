"""The stages of SOLiD, and sweeps over them."""
