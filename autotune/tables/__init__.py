"""Fits dispatch tables, and writes them as JSON, Python and C."""
