"""Finds the proxy that a request asks for, or that its spec states."""

from autotune.api.many_inputs import check_shared_steps
from autotune.core.errors import InputError, naming
from autotune.core.proxy import proxy_inputs
from autotune.core.values import Inputs, key_of
from autotune.jobs.names import find_workload
from autotune.runners.watcher import Watcher
from autotune.session.request import Request
from autotune.store.store import Store
from autotune.workloads.workload import Workload


def proxy_of(request: Request, watcher: Watcher) -> Inputs | None:
    """All the proxy's inputs, as the job takes them; None for a session that has no proxy.

    A spec's proxy is left out where it has no use. One that was asked for is refused there.
    """
    workload = find_workload(request.target, Store(), trusted=request.trusted)
    is_asked_for = request.proxy is not None
    stated = workload.spec.proxy if request.proxy is None else request.proxy
    if not stated or request.mode != "sweep":
        return None
    obstacle = _obstacle(request, workload)
    if obstacle and is_asked_for:
        raise InputError(f"a proxy is of no use {obstacle}")
    if obstacle:
        watcher.note(f"the spec's proxy is not used {obstacle}")
        return None

    real = workload.resolve_inputs(request.inputs, trusted=request.trusted)
    if not real:
        raise InputError(
            "a proxy gives other values to a job's inputs, and this job has none. Name one, as in: "
            "sweep -i file=big.log --proxy file=small.log -k level=1..9 -- xz -kf -{level} {file}"
        )
    with naming("the proxy"):
        # The real inputs have passed their checks, and the spec's own values need none for trust.
        checked = workload.resolve_inputs(real | dict(stated), trusted=request.trusted or not is_asked_for)
    if not is_asked_for and key_of(checked) == key_of(real):
        # This sweep is of the small input itself.
        return None
    inputs = proxy_inputs(real, checked)
    check_shared_steps(workload, [real, inputs])
    return inputs


def _obstacle(request: Request, workload: Workload) -> str:
    if request.rows:
        return "over many inputs"
    if request.exhaustive:
        return "with --exhaustive, which runs every configuration on the real input"
    if workload.objective.changed(request.minimize, request.maximize, request.limits).several:
        return "with several objectives"
    return ""
