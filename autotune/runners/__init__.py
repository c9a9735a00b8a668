"""What runs trials: the runner protocol, the local runner, retries and blame."""
