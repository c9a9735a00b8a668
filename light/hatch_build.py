"""Takes the light install's metadata from the full one's, so that the two cannot drift apart."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

LEFT_OUT = {"fastapi", "gradio", "grpcio", "ray", "starlette", "torch"}


class LightMetadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        full = tomllib.loads((Path(self.root).parent / "pyproject.toml").read_text())["project"]
        metadata.update({key: full[key] for key in metadata["dynamic"]})
        metadata["dependencies"] = [
            text for text in full["dependencies"] if Requirement(text).name not in LEFT_OUT
        ]
