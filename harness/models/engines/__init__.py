"""Other ways to compute what the local back end computes. They share its tokenising, jobs and cache."""
