"""One search over many inputs."""
