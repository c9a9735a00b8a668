"""A sweep over many inputs."""
