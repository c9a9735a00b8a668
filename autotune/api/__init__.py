"""The public functions. They pick the runner."""
