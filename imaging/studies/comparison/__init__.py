"""A leaderboard and statistics over finished runs."""
