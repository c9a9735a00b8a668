"""Reads users' files: text, TOML and Python."""
