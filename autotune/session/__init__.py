"""One tuning session: measure, confirm, check; and the local runner."""
