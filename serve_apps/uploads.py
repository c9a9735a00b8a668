"""Imports files that a client sends. Nothing that they say can lead to a file of the server's."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import UploadFile
from starlette.requests import Request

from autotune.core.errors import InputError, shorten
from autotune.core.values import parse_value
from autotune.store.store import Store

if TYPE_CHECKING:
    from autotune.formats.importing import ImportReport

Name = Annotated[str | None, Field(min_length=1, max_length=200)]
Columns = Annotated[list[str], Field(description="May be repeated, or list several with commas.")]


class Upload(NamedTuple):
    name: str
    content: bytes


class ImportQuery(BaseModel):
    """The options of `autotune import`, by the same names."""

    model_config = ConfigDict(extra="forbid")

    file_name: str = "upload"
    workload: Name = None
    machine: Name = None
    input: list[str] = Field(default=[], description="NAME=VALUE for every run, or a column's NAME.")
    minimize: Name = None
    maximize: Name = None
    unit: Name = None
    knob: Columns = []
    metric: Columns = []
    ignore: Columns = []
    machine_column: Name = None
    status_column: Name = None
    ok: Name = None
    decimal: Name = None
    replace: bool = False
    by: Name = None

    def options(self) -> dict[str, Any]:
        """For `import_files`."""
        same = {
            "workload",
            "machine",
            "minimize",
            "maximize",
            "unit",
            "machine_column",
            "status_column",
            "decimal",
        }
        pairs = [text.split("=", 1) for text in dict.fromkeys(self.input) if "=" in text]
        if len(dict(pairs)) < len(pairs):
            raise InputError("--input gives one input two values; keep one")
        return self.model_dump(include=same) | {
            "inputs": {name.strip(): parse_value(value) for name, value in pairs},
            "input_columns": _names([text for text in self.input if "=" not in text]),
            "knobs": _names(self.knob),
            "metrics": _names(self.metric),
            "ignore": _names(self.ignore),
            "ok_status": self.ok,
            "replace_earlier": self.replace,
        }


def _names(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, ",".join(texts).split(","))))


async def uploads_in(request: Request, file_name: str) -> tuple[list[Upload], list[Upload]]:
    """The files to import, and those that they refer to."""
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return [Upload(file_name, await request.body())], []
    found: dict[str, list[Upload]] = {"file": [], "attached": []}
    async with request.form() as form:
        for field, part in form.multi_items():
            if field not in found or not isinstance(part, UploadFile):
                raise InputError(
                    f"a form holds only files, as `file` or `attached`; put {shorten(field)!r} in the query"
                )
            found[field].append(Upload(part.filename or file_name, await part.read()))
    if not found["file"]:
        raise InputError("the form has no `file` to import")
    return found["file"], found["attached"]


def import_uploads(
    files: Sequence[Upload], attached: Sequence[Upload], query: ImportQuery, store: Store
) -> "ImportReport":
    from autotune.formats.importing import import_files

    with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        paths = [_saved(upload, Path(folder, str(n))) for n, upload in enumerate([*files, *attached])]
        names = [PureWindowsPath(upload.name).name for upload in attached]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two attached files are named {shorten(twice[0])}; import them apart")
        beside = dict(zip(names, paths[len(files) :], strict=True))
        try:
            report = import_files(
                paths[: len(files)], store, trusted=False, attached=beside, **query.options()
            )
        except InputError as error:
            raise InputError(re.sub(re.escape(folder) + r"/\d+/", "", str(error))) from None
    return replace(report, files=[replace(file, path=Path(file.path).name) for file in report.files])


def _saved(upload: Upload, folder: Path) -> Path:
    """Importers read a file's name for hints, so it is kept, as far as it cannot lead to another folder."""
    folder.mkdir()
    path = folder / (re.sub(r"[^\w.+-]", "_", upload.name, flags=re.ASCII)[-100:].lstrip(".") or "upload")
    path.write_bytes(upload.content)
    return path
