"""Plots and pages about recorded runs."""
