"""Objectives, noise, ranking and paired comparison. Pure functions that read no file."""
