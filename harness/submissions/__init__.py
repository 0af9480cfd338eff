"""Scoring a submission in a child process that is given no test labels."""
