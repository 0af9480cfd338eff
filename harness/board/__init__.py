"""The leaderboard, which is derived from result files."""
