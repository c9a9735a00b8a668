"""Dispatch tables, and the files that they ship as."""
