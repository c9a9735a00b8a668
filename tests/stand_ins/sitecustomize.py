"""On the path of a process, this makes the NVIDIA driver seem to be loaded."""

from pathlib import Path

exists = Path.exists
Path.exists = lambda path, **options: path == Path("/dev/nvidiactl") or exists(path, **options)
