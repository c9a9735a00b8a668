"""What a server is set up with. These are also the `args` of its applications in a Serve config file."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, field_validator

from autotune.facility.policy import ApprovalPolicy
from autotune.files.home import home_folder, make_private


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    home: Path = Field(default_factory=home_folder)
    # Without tokens, only clients on this machine are answered.
    tokens: Path | None = None
    # Host names that are accepted besides this machine's own.
    allow_hosts: tuple[str, ...] = ()
    policy: ApprovalPolicy = ApprovalPolicy()
    # Of the predictor; Gradio works with one replica only.
    replicas: int = Field(1, ge=1)

    @field_validator("home", "tokens")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        # Replicas start in another folder.
        return path and path.expanduser().absolute()

    @field_validator("home")
    @classmethod
    def _private(cls, home: Path) -> Path:
        make_private(home)
        return home
