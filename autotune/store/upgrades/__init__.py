"""Reads what earlier releases stored. No other part of the package knows of them."""
