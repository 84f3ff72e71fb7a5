"""Scores that judge a model while it trains."""
