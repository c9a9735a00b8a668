"""Two Ray Serve applications on one port: the predictor answers /v1/predict, the console the rest."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from ray import serve

from .settings import Settings

if TYPE_CHECKING:
    from fastapi import FastAPI

    from .service import Service

# The CPUs are left to the trials, and the store is on the head node.
_PLACEMENT = {"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}}
_COMMON: dict[str, Any] = {
    "ray_actor_options": _PLACEMENT,
    "graceful_shutdown_wait_loop_s": 0.1,
    # An open console keeps a request open for good.
    "graceful_shutdown_timeout_s": 1,
    "health_check_timeout_s": 120,
    "logging_config": {"enable_access_log": False, "log_level": "WARNING"},
}


def _start_service(settings: Settings) -> "Service":
    os.environ["AUTOTUNE_HOME"] = str(settings.home)
    from autotune.cluster.node_environment import restore_thread_count
    from autotune.cluster.serve_hooks import keep_replica_on_loopback

    from .service import Service

    keep_replica_on_loopback()
    restore_thread_count()
    return Service(settings)


def _predictor_app(service: "Service") -> "FastAPI":
    from . import api

    return api.guarded_app(service, api.predict_routes(service), openapi_url=None)


def _console_app(service: "Service") -> "FastAPI":
    from autotune.facility.dispatcher import Dispatcher

    from . import api
    from .console.app import mount_console

    @asynccontextmanager
    async def run_sessions(app: "FastAPI") -> AsyncIterator[None]:
        with Dispatcher(service.facility).running():
            yield

    # The predictor's route is here too, so that /openapi.json describes it.
    routes = api.predict_routes, api.advice_routes, api.run_routes, api.sweep_routes, api.session_routes
    app = api.guarded_app(service, *(make(service) for make in routes), lifespan=run_sessions)
    return mount_console(app, service)


def _application(
    make_app: Callable[["Service"], "FastAPI"], settings: Settings, **options: Any
) -> serve.Application:
    ingress = serve.ingress(lambda: make_app(_start_service(settings)))()
    return serve.deployment(ingress, **options, **_COMMON).bind()


def predictor(args: Mapping[str, Any]) -> serve.Application:
    settings = Settings(**args)
    return _application(
        _predictor_app, settings, name="Predictor", num_replicas=settings.replicas, max_ongoing_requests=32
    )


def console(args: Mapping[str, Any]) -> serve.Application:
    return _application(_console_app, Settings(**args), name="Console", max_ongoing_requests=1000)
