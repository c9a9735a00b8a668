"""Replays recorded jobs, to score the search and to train its models."""
