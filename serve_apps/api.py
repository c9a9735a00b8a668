"""The routes under /v1."""

import asyncio
import json
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from autotune import __version__
from autotune.api import history
from autotune.core.errors import AutotuneError, InputError, shorten
from autotune.core.job import Job
from autotune.core.secrets import masked
from autotune.core.values import json_safe
from autotune.facility.facility import Conflict, NotFound, QueueFull
from autotune.facility.state import ApprovalState
from autotune.reports.labels import file_stem
from autotune.store.files import StoreError
from autotune.store.sweeps import Sweeps, UnknownSweep
from autotune.tables.table import MOST_CONFIGS

from .guard import UPLOAD_PATH, Guard, error_response
from .picks import Picks
from .schemas import AskBody, CancelBody, DecideBody, DecisionBody, JobBody, JobOrJobs, SessionBody
from .service import Service, actor
from .uploads import ImportQuery, uploads_in

PREDICT_PATH = "/v1/predict"
MOST_TABLE_CONFIGS = 100
_STATUSES = (
    (NotFound, 404),
    (UnknownSweep, 404),
    (InputError, 400),
    (Conflict, 409),
    (QueueFull, 429),
    (StoreError, 503),
)

Limit = Annotated[int, Query(ge=1, le=100_000, description="How many of the latest.")]
Name = Annotated[str | None, Query(min_length=1, max_length=200)]
InputFilter = Annotated[list[str] | None, Query(alias="input", description="NAME=VALUE; may be repeated.")]


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(masked(json_safe(content)), separators=(",", ":"), default=str).encode()


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return error_response(400, describe_problem(error.errors()[0]))
    if isinstance(error, HTTPException):
        message = f"{request.method} {shorten(request.url.path)}: {error.detail.lower()}"
        return error_response(error.status_code, message, error.headers)
    return error_response(
        next((status for kind, status in _STATUSES if isinstance(error, kind)), 422), str(error)
    )


def describe_problem(problem: Any) -> str:
    """One of Pydantic's errors, without the input that it would echo."""
    where = ".".join(str(part) for part in problem["loc"] if part not in ("body", "query", ""))
    return f"{shorten(where) or 'the body'}: {problem['msg'].removeprefix('Value error, ')}"


def guarded_app(service: Service, *routers: APIRouter, **options: Any) -> FastAPI:
    app = FastAPI(
        title="autotune",
        version=__version__,
        description='A failed request answers `{"error": "its cause"}`. A server with tokens needs '
        "`Authorization: Bearer TOKEN`.",
        # Those two pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"description": "Refused; `error` names the cause."}},
        exception_handlers=dict.fromkeys((AutotuneError, RequestValidationError, HTTPException), _refuse),
        **options,
    )
    app.add_middleware(Guard, settings=service.settings)
    for router in routers:
        app.include_router(router)
    return app


def predict_routes(service: Service) -> APIRouter:
    router = APIRouter()
    picks = Picks(service.store)

    @router.post(PREDICT_PATH)
    async def predict(jobs: Annotated[JobOrJobs, Body()]) -> Json:
        """System 1's pick for a job, or a list of picks for a list of jobs. Runs nothing."""
        # Under Serve, FastAPI's own pool starts a new thread for each request.
        if isinstance(jobs, JobBody):
            return Json(await asyncio.to_thread(picks.for_job, jobs))
        return Json(await asyncio.to_thread(picks.for_jobs, jobs))

    return router


def advice_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.get("/health")
    async def health() -> Json:
        """Needs no token."""
        return Json({"status": "ok", "version": __version__})

    @router.get("/workloads")
    def workloads() -> Json:
        """The workloads that are registered or recorded on the server."""
        return Json(service.workloads())

    @router.post("/decide")
    def decide(body: DecideBody) -> Json:
        """System 2's next single change from a configuration, or stop. Runs nothing."""
        return Json(service.decide(body).to_json())

    @router.post("/ask")
    def ask(body: AskBody) -> Json:
        """Answers a free-text question about a job. Runs nothing."""
        return Json(service.ask(body))

    @router.get("/fleet")
    def fleet() -> Json:
        """The cluster's machines and their queues."""
        return Json(service.fleet())

    return router


def _pairs(written: list[str] | None) -> dict[str, str]:
    if any("=" not in pair for pair in written or ()):
        raise InputError("input: write it as input=NAME=VALUE")
    return dict(pair.split("=", 1) for pair in written or ())


def run_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/runs")
    def runs(
        workload: Name = None, inputs: InputFilter = None, machine: Name = None, limit: Limit = 1000
    ) -> Json:
        """Recorded runs, oldest first."""
        found = sorted(service.runs(workload, _pairs(inputs), machine), key=lambda run: run.timestamp)
        return Json([run.to_json() for run in found[-limit:]])

    @router.get("/v1/export", response_class=Response)
    def export(
        workload: str,
        inputs: InputFilter = None,
        machine: Name = None,
        format: Literal["csv", "parquet", "t4"] = "csv",
        exact: Annotated[bool, Query(description="Leave out the jobs that have further inputs.")] = False,
    ) -> Response:
        """A workload's runs as a file that `import` reads."""
        given = _pairs(inputs)
        found = service.runs(workload, given, machine)
        if exact:
            found = [run for run in found if run.job.inputs.keys() == given.keys()]
        content = service.export(found, format)
        stem = file_stem(Job(workload, given, machine or ""))
        name = f"{stem}.{'json' if format == 't4' else format}"
        saved_as = {"content-disposition": f'attachment; filename="{name}"'}
        return Response(content, headers=saved_as, media_type="application/octet-stream")

    @router.get("/v1/table", response_class=Response)
    def table(
        workload: Annotated[str, Query(min_length=1, max_length=200)],
        inputs: InputFilter = None,
        machine: Name = None,
        most_configs: Annotated[int, Query(ge=1, le=MOST_TABLE_CONFIGS)] = MOST_CONFIGS,
        format: Literal["json", "py", "h"] = "json",
    ) -> Response:
        """A workload's dispatch table, as `autotune table` writes it. Runs nothing."""
        text = service.table(workload, _pairs(inputs), machine, most_configs).as_text(f".{format}")
        return Response(text, media_type="application/json" if format == "json" else "text/plain")

    @router.post(UPLOAD_PATH, openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}})
    async def import_runs(request: Request, query: Annotated[ImportQuery, Query()]) -> Json:
        """Imports the file that is the body; or, from a multipart form, each `file` with those `attached`."""
        by = actor(request.user, query.by, "api")
        uploads = await uploads_in(request, query.file_name)
        return Json(await asyncio.to_thread(service.import_uploads, *uploads, query, by))

    @router.delete(UPLOAD_PATH)
    def delete_imported(
        request: Request, workload: str, inputs: InputFilter = None, machine: Name = None, by: Name = None
    ) -> Json:
        """Deletes imported runs. Those that were measured here stay."""
        removed = service.delete_imported(workload, _pairs(inputs), machine, actor(request.user, by, "api"))
        return Json({"removed": removed})

    return router


def sweep_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1/sweeps")
    store = service.store

    @router.get("")
    def sweeps(workload: Name = None, limit: Limit = 200) -> Json:
        """The stored sweeps, newest first."""
        found = history.list_sweeps(workload, store, trusted=False)
        return Json([history.listing_entry(sweep, store) for sweep in found[:limit]])

    @router.get("/{id}")
    def sweep(id: str) -> Json:
        """A sweep as it ended, as `autotune sweep --json` gave it."""
        return Json(history.result_of(Sweeps(store).get(id), store).to_json())

    @router.get("/{id}/compare/{other}")
    def compare_sweeps(id: str, other: str) -> Json:
        """Two sweeps, and what changed between them."""
        return Json(history.comparison_json(Sweeps(store).get(id), Sweeps(store).get(other), store))

    @router.delete("/{id}")
    def delete_sweep(id: str, request: Request, by: Name = None) -> Json:
        """Forgets a sweep and its runs."""
        return Json({"id": id, "removed": service.delete_sweep(id, actor(request.user, by, "api"))})

    return router


def session_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1")
    facility = service.facility

    @router.post("/sessions", status_code=201)
    def start_session(body: SessionBody, request: Request) -> Json:
        """Queues a tuning session."""
        session = service.start_session(body, actor(request.user, body.by, "api"))
        return Json(session.to_json(), 201, {"location": f"/v1/sessions/{session.id}"})

    @router.get("/sessions")
    def sessions(limit: Limit = 200) -> Json:
        """Sessions without their runs, oldest first."""
        return Json([session.to_json(brief=True) for session in facility.sessions()[-limit:]])

    @router.get("/sessions/{id}")
    def session(id: str) -> Json:
        """A session's state, its runs so far, and its result once it has ended."""
        return Json(facility.session(id).to_json())

    @router.post("/sessions/{id}/cancel")
    def cancel_session(id: str, request: Request, body: CancelBody | None = None) -> Json:
        """Stops a session. Its finished runs are kept."""
        return Json(facility.cancel(id, actor(request.user, body.by if body else None, "api")).to_json())

    @router.get("/approvals")
    def approvals(state: ApprovalState | Literal["all"] = "pending", limit: Limit = 200) -> Json:
        """The moves that wait for a person, oldest first."""
        return Json(
            [item.to_json() for item in facility.approvals(None if state == "all" else state)[-limit:]]
        )

    @router.post("/approvals/{id}")
    def decide_approval(id: str, body: DecisionBody, request: Request) -> Json:
        """Approves or rejects a move. Whoever comes second is answered 409."""
        by = actor(request.user, body.by, "api")
        approve = body.decision == "approve"
        return Json(
            facility.decide(id, approve, by, whole_session=body.whole_session, note=body.note).to_json()
        )

    @router.get("/audit")
    def audit(
        session: Name = None,
        limit: Limit = 200,
        runs: Annotated[bool, Query(description="False leaves out runs, and moves that ran unasked.")] = True,
        before: Annotated[int | None, Query(description="Only entries with a lower number.")] = None,
        containing: Annotated[str, Query(max_length=200, description="Words that an entry must have.")] = "",
    ) -> Json:
        """Who asked for, decided and ran what, oldest first."""
        return Json(facility.audit(limit, session, runs=runs, before=before, containing=containing))

    return router
