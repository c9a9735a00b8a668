"""The bodies of requests."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from autotune.core.errors import unknown_name
from autotune.core.limits import MOST_KNOBS
from autotune.core.values import parse_duration
from autotune.facility.facility import MOST_BUDGET

MOST_JOBS = 1_000
MOST_TEXT_CHARACTERS = 1_000

Text = Annotated[str, Field(min_length=1, max_length=MOST_TEXT_CHARACTERS)]
Values = Annotated[
    dict[Text, Any],
    Field(max_length=MOST_KNOBS),
    BeforeValidator(lambda given: {} if given is None else given),
]
Texts = Annotated[
    list[Text],
    Field(max_length=16),
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]
By = Annotated[str | None, Field(description="A name for the audit log, on a server without tokens.")]


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError(f"it must be a JSON object, with the keys {', '.join(cls.model_fields)}")
        for key in data:
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
        return data


class JobBody(Body):
    workload: Text = Field(description="A name from /v1/workloads.", examples=["gemm"])
    inputs: Values = Field(default={}, examples=[{"size": 2048}])
    machine: Text | None = Field(default=None, description="Default: the server's.")


JobOrJobs = Annotated[
    Annotated[JobBody, Tag("")] | Annotated[list[JobBody], Field(max_length=MOST_JOBS), Tag("jobs")],
    Discriminator(lambda given: "jobs" if isinstance(given, list) else ""),
]

InputsOrRows = Annotated[
    Annotated[Values, Tag("")]
    | Annotated[list[Values], Field(min_length=1, max_length=MOST_JOBS), Tag("rows")],
    Discriminator(lambda given: "rows" if isinstance(given, list) else ""),
]


class DecideBody(JobBody):
    config: Values = Field(default={}, description="Knobs that are left out have their default.")


class AskBody(JobBody):
    question: Text
    config: Values = Field(default={}, description="The configuration that the question starts from.")
    options: list[Text] = Field(default=[], description="Answers to choose from.")


class SessionBody(Body):
    workload: Text = Field(description="A name from /v1/workloads.", examples=["gemm"])
    inputs: InputsOrRows = Field(default={}, description="With a list, the sweep is over all these inputs.")
    machine: Text | None = Field(default=None, description="Default: the server's.")
    one_config: bool = Field(default=False, description="Seek one setting for them all, not a table.")
    worst_case: bool = Field(default=False, description="Judge that setting by its worst input.")
    mode: Literal["sweep", "plan", "tune"] = "sweep"
    config: Values = Field(default={}, description="Where the mode `tune` starts.")
    budget: int | None = Field(
        default=None, ge=1, le=MOST_BUDGET, description="The most configurations to measure."
    )
    time: str | float | None = Field(
        default=None, description="The most time to take, in seconds or like `5m`."
    )
    seed: int = Field(default=0, ge=0, lt=2**32)
    fresh: bool = Field(default=False, description="Leave this job's earlier runs out of the search.")
    resume: bool = Field(default=False, description="Count the runs of its last sweep as measured.")
    minimize: Texts = Field(default=[], description="Metrics, in place of the workload's own objective.")
    maximize: Texts = Field(default=[], description="With more than one in all, it finds their frontier.")
    limits: Texts = Field(default=[], description="Like `seconds <= 2`, in place of the workload's own.")
    approved: bool = Field(
        default=False, description="Approve the session as a whole, so that no move waits."
    )
    by: By = None

    @property
    def seconds(self) -> float | None:
        return None if self.time is None else parse_duration(self.time)


class CancelBody(Body):
    by: By = None


class DecisionBody(Body):
    decision: Literal["approve", "reject"]
    whole_session: bool = Field(
        default=False, description="Approve the later moves too, or cancel the session."
    )
    note: str = ""
    by: By = None
