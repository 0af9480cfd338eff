"""The matrix of training sets by test sets."""
