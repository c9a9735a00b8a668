"""Starts a server, and measures it under load."""
