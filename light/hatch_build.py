"""Takes the light install's metadata from the full one's, so that the two cannot drift apart."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

LEFT_OUT = {"fastapi", "gradio", "grpcio", "plotly", "ray", "starlette", "torch"}


class LightMetadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        full = tomllib.loads((Path(self.root).parent / "pyproject.toml").read_text())["project"]
        metadata.update({key: full[key] for key in metadata["dynamic"]})
        metadata["dependencies"] = [light for text in full["dependencies"] for light in _lighter(text)]


def _lighter(text: str) -> list[str]:
    needed = Requirement(text)
    # On Linux, `xgboost` brings 650 MB of GPU code. Its makers' CPU build has the same module.
    if needed.name == "xgboost":
        return [f"xgboost-cpu{needed.specifier}; sys_platform == 'linux'", f"{text}; sys_platform != 'linux'"]
    # Its wheel grows from 157 MB in release 25 to 190 MB in 27, for parts that autotune does not use.
    if needed.name == "pyarrow":
        return [f"{text},<26"]
    return [] if needed.name in LEFT_OUT else [text]
