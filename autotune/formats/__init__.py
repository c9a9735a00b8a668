"""Recorded runs in other tools' formats."""
